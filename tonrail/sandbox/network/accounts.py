"""An account's state, and the edits that the sandbox makes to it outside any transaction."""

from dataclasses import dataclass, replace

from tonrail.sandbox.network.cells import Cell, Reader, Writer, compute_cell_hash
from tonrail.sandbox.network.messages import Json


@dataclass(frozen=True, slots=True)
class Account:
    cell: Cell
    """The emulator's `ShardAccount`."""
    hash: str
    last_hash: str
    last_lt: int
    status: str = "nonexist"
    balance: int = 0
    code: Cell | None = None
    data: Cell | None = None
    header: str = ""
    """The bits ahead of the balance: address, storage figures and logical time."""

    @property
    def code_hash(self) -> str | None:
        return None if self.code is None else compute_cell_hash(self.code)

    def replace_state(
        self, *, balance: int | None = None, code: Cell | None = None, data: Cell | None = None
    ) -> "Account":
        code, data = code or self.code, data or self.data
        state = (
            Writer()
            .write_bits(self.header)
            .write_coins(self.balance if balance is None else balance)
        )
        state.write_flag(False)  # No other currencies.
        if code is None:
            state.write_bits("00")
        else:
            state.write_bits("100").write_maybe_ref(code).write_maybe_ref(data).write_flag(False)
        history = Reader(self.cell).read_bits(256 + 64)
        return parse_account(Writer().write_ref(state.to_cell()).write_bits(history).to_cell())

    def ensure_exists(self, address: str, now: int) -> "Account":
        """Return this account, or a new uninitialized one at `address` if it does not exist."""
        if self.status != "nonexist":
            return self
        header = (
            Writer()
            .write_flag(True)
            .write_address(address)
            .write_uint(0, 9)
            .write_uint(now, 32)
            .write_uint(0, 1 + 64)
        )
        reader = Reader(header.to_cell())
        return replace(self, header=reader.read_bits(reader.bits_left)).replace_state()

    def to_json(self) -> Json:
        """Toncenter's rendering, inside a transaction."""
        exists = self.status != "nonexist"
        return {
            "hash": self.hash,
            "balance": str(self.balance) if exists else None,
            "extra_currencies": {} if exists else None,
            "account_status": self.status if exists else None,
            "frozen_hash": None,
            "data_hash": self.data and compute_cell_hash(self.data),
            "code_hash": self.code_hash,
        }


def parse_account(cell: Cell) -> Account:
    shard = Reader(cell)
    state = shard.read_ref()
    common_fields = (cell, compute_cell_hash(state), shard.read_hash(), shard.read_uint(64))
    reader = Reader(state)
    if not reader.read_flag():
        return Account(*common_fields)
    reader.read_address()
    reader.read_varuint(3)  # Cells stored.
    reader.read_varuint(3)  # Bits stored.
    if reader.read_uint(3):
        reader.read_bits(256)  # The hash of the storage dictionary.
    reader.read_bits(32)  # When storage was last paid for.
    if reader.read_flag():
        reader.read_coins()  # Storage debt.
    reader.read_bits(64)
    header = reader.bits_read
    balance = reader.read_currencies()
    if not reader.read_flag():
        return Account(
            *common_fields, "frozen" if reader.read_flag() else "uninit", balance, header=header
        )
    for width in (5, 2):
        if reader.read_flag():
            reader.read_bits(width)
    return Account(
        *common_fields, "active", balance, reader.read_maybe_ref(), reader.read_maybe_ref(), header
    )


NO_ACCOUNT = parse_account(
    Writer().write_ref(Writer().write_flag(False).to_cell()).write_uint(0, 256 + 64).to_cell()
)
