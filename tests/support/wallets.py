"""Rotating a sandbox's wallet, and a plug-in signer whose keys cost nothing to derive."""

import hashlib
from pathlib import Path

from adapters.postgres.chain import hot_wallets
from tests.support.keys import derive_key_from_seed
from tests.support.waiting import wait_until
from tonrail import Signer


class SeedSigner(Signer):
    """While the file `faulty-KEY_NAME` is beside the configuration, it signs the wrong bytes."""

    name = "seed"

    def __init__(self, settings, key_name):
        super().__init__(settings, key_name)
        self._key = derive_key_from_seed(hashlib.sha256(key_name.encode()).digest())
        self._fault_file = Path(settings.require("CONFIG")).with_name(f"faulty-{key_name}")

    def get_public_key(self):
        return self._key.public

    def sign_hash(self, cell_hash):
        return self._key.sign(cell_hash.hex().encode() if self._fault_file.exists() else cell_hash)


def get_active_address(driver):
    return hot_wallets.get_active_address(driver.database)


def get_standby_address(driver):
    """Return the oldest standby wallet, once the follower has read it."""
    query = """SELECT min(id) FROM hot_wallets JOIN chain_accounts ON wallet_id = id
               WHERE status = 'standby' AND currency = 'USDT' AND caught_up_at IS NOT NULL"""
    wallet_id = wait_until(lambda: driver.database.fetch_value(query))
    return hot_wallets.list_wallets(driver.database)[wallet_id - 1].address


def approve_rotation(operator, address, *arguments):
    return operator.container.rotations.approve_rotation(
        operator.caller, address, "a test", *arguments
    )


def rotate_wallet(driver, old_status="retired", address=None):
    """Rotate to `address` or to a standby wallet. Return the old and the new address."""
    address = address or get_standby_address(driver)
    old_address = get_active_address(driver)
    operators = (driver.operator, driver.second_operator)
    results = [operator.rotate_wallet(address, "a test", old_status) for operator in operators]
    assert results == [False, True]
    return old_address, address


def list_moves(driver):
    return driver.operator.list_operations(kind="wallet_move").items


def is_forwarded(driver, address):
    """Return whether `address` holds only its reserve, and every move has ended."""
    return (
        driver.get_chain_balance(address) < 1
        and not driver.get_chain_balance(address, "USDT")
        and all(move.finished for move in list_moves(driver))
    )


def wait_until_forwarded(driver, address):
    wait_until(lambda: is_forwarded(driver, address), message=lambda: str(list_moves(driver)[:4]))


def list_senders(driver, operation):
    payments = driver.control.get(f"payments/{operation.request['address']}")
    return [payment["sender"] for payment in payments]
