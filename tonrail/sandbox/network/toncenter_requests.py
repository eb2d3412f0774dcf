"""The bodies and query strings that the Toncenter stub accepts."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Literal

from pydantic import BaseModel, Field

from tonrail.sandbox.network.fields import Hash, RawAddress
from tonrail.sandbox.network.history import Record
from tonrail.sandbox.network.messages import Json

REPEATABLE_PARAMETERS = {
    "account",
    "address",
    "owner_address",
    "jetton_address",
    "msg_hash",
    "tx_hash",
    "trace_id",
}


class Broadcast(BaseModel):
    boc: str


class StackEntry(BaseModel):
    type: Literal["num", "cell", "slice"]
    value: str | int


class GetMethod(BaseModel):
    address: RawAddress
    method: str
    stack: list[StackEntry] = []


class AccountQuery(BaseModel):
    address: list[RawAddress] = Field(max_length=1000)
    include_boc: bool = True


class JettonQuery(BaseModel):
    address: list[RawAddress] = Field([], max_length=1000)
    limit: int = Field(10, ge=1, le=1000)
    offset: int = Field(0, ge=0)

    def paginate(self, rows: Iterable[Json]) -> list[Json]:
        return list(islice(rows, self.offset, self.offset + self.limit))


class JettonWalletQuery(JettonQuery):
    owner_address: list[RawAddress] = Field([], max_length=1000)
    jetton_address: list[RawAddress] = []
    exclude_zero_balance: bool = False

    def matches(self, row: Json) -> bool:
        return (
            (not self.owner_address or row["owner"].lower() in self.owner_address)
            and (not self.jetton_address or row["jetton"].lower() in self.jetton_address)
            and not (self.exclude_zero_balance and row["balance"] == "0")
        )


class Page(BaseModel):
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0)
    sort: Literal["asc", "desc"] = "desc"

    def paginate(
        self, ascending: Sequence[Record], predicate: Callable[[Record], bool]
    ) -> list[Record]:
        ordered = ascending if self.sort == "asc" else reversed(ascending)
        return list(islice(filter(predicate, ordered), self.offset, self.offset + self.limit))


class TransactionQuery(Page):
    account: list[RawAddress] = []
    hash: Hash | None = None
    mc_seqno: int | None = None
    start_lt: int = 0
    end_lt: int = 2**64


class BlockQuery(Page):
    workchain: int | None = None
    mc_seqno: int | None = None
    start_utime: int = 0
    end_utime: int = 2**32


class MessageQuery(Page):
    msg_hash: list[Hash]
    direction: Literal["in", "out"] | None = None


class TraceQuery(Page):
    trace_id: list[Hash] = []
    tx_hash: list[Hash] = []
    msg_hash: list[Hash] = []
