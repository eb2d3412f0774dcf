"""Jetton behaviour that the stablecoin contracts lack: USDT's locks, a transfer fee, and metadata.

The real code still runs. These rules change what goes into the virtual machine or comes out of it.
"""

import hashlib
from dataclasses import replace

from tonpy import VmDict

from tonrail.sandbox.network.accounts import Account
from tonrail.sandbox.network.cells import Cell, CellUnderflow, Reader, Writer, begin_message_body
from tonrail.sandbox.network.chain import Chain
from tonrail.sandbox.network.jettons import (
    INTERNAL_TRANSFER,
    JETTONS_BY_MASTER,
    TRANSFER,
    WALLET_CODE,
    Jettons,
    parse_jetton_wallet,
)
from tonrail.sandbox.network.messages import Message, build_internal_message
from tonrail.sandbox.network.tvm import ExecuteMessage, GetMethodResult
from workflows.money import USDT, Currency

# The bit of a wallet's status that makes it refuse each opcode.
_LOCK_BITS = {TRANSFER: 1, INTERNAL_TRANSFER: 2}
_THROW_45_CODE = Writer().write_bytes(bytes.fromhex("F22D")).to_cell()
# The first release stored a lock by replacing the wallet's code.
_RELEASED_LOCK_CODE_HASH = "W++SzXomiJfdYVUPblyPh/2Odoxqap35zN7M0ZBV4a0="
_BASIS_POINTS = 10_000


class JettonRules:
    def __init__(self, chain: Chain, jettons: Jettons) -> None:
        self._chain, self._jettons = chain, jettons

    def migrate_locks(self) -> None:
        """Convert the locks that the first release stored into status 3."""
        for address, account in list(self._chain.accounts.items()):
            if account.code_hash == _RELEASED_LOCK_CODE_HASH:
                self._chain.update_account(address, code=WALLET_CODE)
                self._chain.save_setting(f"status {address}", 3)

    def set_status(self, jetton: Currency, owner: str, status: int) -> None:
        """Set the lock of the jetton wallet of `owner`, deploying the wallet if necessary."""
        self._jettons.mint(jetton, owner, 0)
        address = self._jettons.get_wallet_address(jetton, owner)
        self._chain.save_setting(f"status {address}", status)

    def set_transfer_fee(self, jetton: Currency, basis_points: int) -> None:
        self._chain.save_setting(f"transfer fee {jetton.master}", basis_points)

    def set_offchain_metadata(self, jetton: Currency, *, enabled: bool) -> None:
        self._chain.save_setting(f"offchain metadata {jetton.master}", enabled)

    def set_metadata_unindexed(self, jetton: Currency, *, enabled: bool) -> None:
        self._chain.save_setting(f"metadata unindexed {jetton.master}", enabled)

    def is_metadata_indexed(self, master: str) -> bool:
        return not self._chain.settings.get(f"metadata unindexed {master.lower()}")

    def get_content(self, jetton: Currency) -> dict[str, str]:
        """Return the metadata attributes that the master of `jetton` holds on the chain."""
        content = {"uri": f"https://jettons.invalid/{jetton.code.lower()}.json"}
        if not self._chain.settings.get(f"offchain metadata {jetton.master}"):
            content["decimals"] = str(jetton.decimals)
        return content

    def override_get_method(
        self, address: str, method: str, result: GetMethodResult
    ) -> GetMethodResult:
        """Add `get_status` to wallets, and put the metadata in a master's `get_jetton_data`."""
        if method == "get_jetton_data" and address in JETTONS_BY_MASTER and not result.exit_code:
            content = _build_content_cell(self.get_content(JETTONS_BY_MASTER[address]))
            return replace(result, stack=[*result.stack[:3], content, *result.stack[4:]])
        if method == "get_status":
            wallet = parse_jetton_wallet(self._chain.get_account(address))
            status = self._chain.settings.get(f"status {address}", 0)
            # Most jettons other than USDT have no such method.
            if wallet and (status or wallet.master == USDT.master):
                return GetMethodResult([status], gas_used=result.gas_used)
        return result

    def intercept_message(
        self, account: Account, message: Message, execute: ExecuteMessage
    ) -> tuple[Cell, Account]:
        """Run `message` on `account` through `execute`, applying the lock and the transfer fee."""
        settings = self._chain.settings
        if not settings or message.source is None or not (wallet := parse_jetton_wallet(account)):
            return execute(account, message)
        body = Reader(message.body)
        try:
            opcode, query_id, amount = body.read_uint(32), body.read_uint(64), body.read_coins()
        except CellUnderflow:
            return execute(account, message)
        if settings.get(f"status {message.destination}", 0) & _LOCK_BITS.get(opcode, 0):
            transaction, after = execute(account.replace_state(code=_THROW_45_CODE), message)
            return transaction, after.replace_state(code=account.code)
        fee = amount * settings.get(f"transfer fee {wallet.master}", 0) // _BASIS_POINTS
        if opcode != TRANSFER or not fee or amount > wallet.balance:
            return execute(account, message)
        net_body = begin_message_body(TRANSFER, query_id).write_coins(amount - fee)
        net_body.write_inline(body.read_remainder())
        transaction, after = execute(account, _replace_body(message, net_body.to_cell()))
        if parse_jetton_wallet(after) != wallet:  # The transfer succeeded, so the fee is burned.
            data = replace(wallet, balance=wallet.balance - amount).to_cell()
            after = after.replace_state(data=data)
        return transaction, after


def _replace_body(message: Message, body: Cell) -> Message:
    cell = build_internal_message(
        message.source,
        str(message.destination),
        message.value,
        body,
        bounce=message.rendered["bounce"],
        lt=int(message.rendered["created_lt"]),
        now=int(message.rendered["created_at"]),
    )
    return replace(message, cell=cell, body=body)


def _build_content_cell(content: dict[str, str]) -> Cell:
    """Encode `content` by TEP-64: off-chain if it has only a `uri`, otherwise on-chain."""
    if content.keys() == {"uri"}:
        return Writer().write_uint(1, 8).write_bytes(content["uri"].encode()).to_cell()
    attributes = VmDict(256, False)
    for name, text in content.items():
        key = int.from_bytes(hashlib.sha256(name.encode()).digest())
        attributes.set_ref(key, Writer().write_uint(0, 8).write_bytes(text.encode()).to_cell())
    return Writer().write_uint(0, 8).write_maybe_ref(attributes.get_cell()).to_cell()
