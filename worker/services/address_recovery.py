"""Acts on a deposit address with the recovery key. It needs no database and no hot wallet."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytoniq_core import Cell

from adapters.ton.keys import Key
from adapters.ton.source import ChainClient
from adapters.ton.wallet_v5.wallet import DepositWallet, derive_salt, sign_recovery_message
from workflows.address import Address
from workflows.chain.address_requests import SIGNED_MODE, TON_GAS, AddressRequest, Handover
from workflows.chain.bodies import JETTON_GAS, build_withdrawal_order
from workflows.chain.delivery import trace_withdrawal
from workflows.chain.results import Delivered
from workflows.chain.transactions import ChainTransaction
from workflows.deposits.addresses import derive_index
from workflows.errors import ChainUnavailable, InvalidRequest, WrongState
from workflows.money import TON, Currency

_MESSAGE_LIFETIME_SECONDS = 120
_POLL_SECONDS = 0.5
_MAX_COLLISION_COUNT = 16


@dataclass(frozen=True, slots=True)
class RecoveryTarget:
    """A deposit address. The other fields are needed only until its contract is deployed."""

    address: str
    account: str | None
    customer: str | None
    initial_wallets: Sequence[str]
    """The hot wallets under which it may have been issued."""
    salt: str | None = None
    """The configured salt. By default, the one that the recovery key gives."""


class AddressRecovery:
    def __init__(self, chain: ChainClient, key: Key) -> None:
        self._chain, self._key = chain, key

    def send_funds(
        self, target: RecoveryTarget, recipient: Address, currency: Currency, amount: int | None
    ) -> int:
        """Send `amount` of `currency`, by default all, to `recipient`. Return what arrived."""
        chain, owner = self._chain, target.address
        jetton_wallet = chain.jetton_wallet(currency.master, owner) if currency.master else None
        if jetton_wallet:
            available = chain.get_jetton_state(jetton_wallet).balance
        else:
            available = max(0, chain.get_account_states([owner])[owner].balance - TON_GAS)
        amount = available if amount is None else amount
        if not 0 < amount <= available:
            raise WrongState(f"the address can send {currency.describe(available)} at most")
        order = build_withdrawal_order(
            recipient=recipient.raw,
            amount=amount,
            comment=None,
            bounce=bool(recipient.bounceable),
            jetton_wallet=jetton_wallet,
            hot_wallet=owner,
            query_id=0,
        )
        gas = TON_GAS + (JETTON_GAS if jetton_wallet else 0)
        executed = self._execute_request(target, AddressRequest(order, SIGNED_MODE), gas)
        if not executed.outgoing:
            raise WrongState(f"transaction {executed.hash} sent nothing")
        result = _wait_for_result(
            lambda: trace_withdrawal(
                executed.outgoing[0].hash,
                lambda hash_: chain.find_receivers([hash_]).get(hash_),
                hot_wallet=owner,
                jetton=currency != TON,
            )
        )
        if not isinstance(result, Delivered):
            raise WrongState(f"the transfer was refused in transaction {result.transaction_hash}")
        return amount - result.shortfall

    def hand_over_address(self, target: RecoveryTarget, handover: Handover) -> None:
        """Replace the address's extension, whose key is lost, with another hot wallet."""
        executed = self._execute_request(target, AddressRequest(None, 0, handover), TON_GAS)
        if not executed.succeeded or not self._has_extension(target.address, handover.new_wallet):
            raise WrongState(f"{handover.old_wallet} is not the address's extension")

    def _execute_request(
        self, target: RecoveryTarget, request: AddressRequest, gas: int
    ) -> ChainTransaction:
        """Sign and broadcast `request`, and return the transaction that runs it."""
        chain, address = self._chain, target.address
        state = chain.get_account_states([address])[address]
        if state.balance < gas:
            raise WrongState(
                f"the address holds {TON.describe(state.balance)} and needs {TON.describe(gas)} "
                "for fees: send it the difference first"
            )
        index, state_init = (
            (self._read_index(address), None) if state.active else self._derive_state(target)
        )
        message = sign_recovery_message(
            self._key,
            address,
            request,
            index=index,
            expires_at=chain.get_chain_time() + _MESSAGE_LIFETIME_SECONDS,
            state_init=state_init,
        )
        chain.broadcast(message.boc)
        return _wait_for_result(lambda: chain.find_receivers([message.hash]).get(message.hash))

    def _read_index(self, address: str) -> int:
        """Return the current seqno and the wallet id of the deployed `address`, as one index."""
        public_key, seqno, wallet_id = (
            int(self._chain.run_method(address, name)[0])
            for name in ("get_public_key", "seqno", "get_subwallet_id")
        )
        if public_key != int.from_bytes(self._key.public):
            raise InvalidRequest("this is not the recovery key of the address")
        return seqno << 32 | wallet_id

    def _has_extension(self, address: str, wallet: str) -> bool:
        extensions = self._chain.run_method(address, "get_extensions")[0]
        return int(wallet[2:], 16) in extensions.begin_parse().load_hashmap(256)

    def _derive_state(self, target: RecoveryTarget) -> tuple[int, Cell]:
        """Return the index and the state init that give the undeployed address of `target`."""
        if target.account is None:
            raise InvalidRequest("is required, since the address is not deployed", field="account")
        salt = target.salt or derive_salt(self._key.seed)
        for collision_count in range(_MAX_COLLISION_COUNT):
            index = derive_index(
                salt, target.account, target.customer or target.account, collision_count
            )
            for wallet in target.initial_wallets:
                contract = DepositWallet(self._key.public, wallet, index)
                if contract.address == target.address:
                    return index, contract.build_state_init()
        raise InvalidRequest(
            "this recovery key, account, customer and initial wallet give another address"
        )


def _wait_for_result[Result](fetch: Callable[[], Result | None]) -> Result:
    deadline = time.monotonic() + 1.5 * _MESSAGE_LIFETIME_SECONDS
    while (result := fetch()) is None:
        if time.monotonic() > deadline:
            raise ChainUnavailable("the chain shows no result; check the address before repeating")
        time.sleep(_POLL_SECONDS)
    return result
