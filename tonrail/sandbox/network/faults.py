"""Fault injection for the chain and its API. A restart clears every mode but `deferred`."""

from collections import Counter
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from tonrail.sandbox.network.cells import Reader
from tonrail.sandbox.network.chain import Chain
from tonrail.sandbox.network.dex.protocol import PAY_TO
from tonrail.sandbox.network.fields import RawAddress
from tonrail.sandbox.network.index import Index
from tonrail.sandbox.network.messages import Message

ChainMode = Literal[
    "ok",
    "down",
    "throttled",
    "lose_reply",
    "drop",
    "refuse",
    "late",
    "deferred",
    "lag",
    "gap",
    "split",
    "split_early",
    "page_timeout",
    "unparsable",
]
_MODES_BY_PARAMETER = {
    "exit_code": ("refuse",),
    "max_limit": ("page_timeout",),
    "address": ("unparsable", "gap"),
}
_MODES_WITHOUT_COUNT = ("deferred", "split_early", "page_timeout", "unparsable")


class ChainFault(BaseModel):
    """A chain mode with its parameters: the body of `PUT /control/chain`."""

    model_config = ConfigDict(extra="forbid")

    mode: ChainMode
    count: int | None = Field(None, ge=1)
    exit_code: int = 35  # The wallet's code for a `created_at` outside its timeout.
    max_limit: int = Field(100, ge=0)
    address: RawAddress | None = None

    @model_validator(mode="after")
    def _validate_parameters(self) -> Self:
        for name, modes in _MODES_BY_PARAMETER.items():
            if name in self.model_fields_set and self.mode not in modes:
                raise ValueError(f"{name} applies to mode {' or '.join(modes)}, not to {self.mode}")
        if self.count and self.mode in _MODES_WITHOUT_COUNT:
            raise ValueError(f"count does not apply to mode {self.mode}")
        if self.mode == "unparsable" and self.address is None:
            raise ValueError("mode unparsable requires an address")
        return self


class FaultInjector:
    def __init__(self, chain: Chain, index: Index, wallet: str) -> None:
        self.fault = ChainFault(mode="deferred" if chain.deferred_account else "ok")
        self.calls: Counter[str] = Counter()
        self.late_messages: list[Message] = []
        self._broadcasts_left: int | None = None
        self._chain, self._index, self._wallet = chain, index, wallet

    @property
    def mode(self) -> ChainMode:
        return self.fault.mode

    def set_fault(self, fault: ChainFault) -> None:
        self._apply_fault(fault)
        self._broadcasts_left = fault.count
        if fault.mode != "late":
            for message in self.late_messages:
                self._chain.enqueue_message(message)
            self.late_messages.clear()

    def get_read_fault(self) -> ChainFault:
        """Return the fault for reads, which a fault with a broadcast count does not affect."""
        return self.fault if self._broadcasts_left is None else ChainFault(mode="ok")

    def consume_broadcast_fault(self) -> ChainFault:
        fault = self.fault
        if self._broadcasts_left is not None:
            self._broadcasts_left -= 1
            if not self._broadcasts_left:
                # Late messages stay pending until the next `set_fault`.
                self._broadcasts_left = None
                self._apply_fault(ChainFault(mode="ok"))
        return fault

    def should_split_trace(self, message: Message) -> bool:
        """Return whether the transaction that receives `message` gets a new `trace_id`."""
        if self.mode != "split_early":
            return False
        body = Reader(message.body)
        is_swap_payout = body.bits_left >= 32 and body.read_uint(32) == PAY_TO
        return is_swap_payout or message.source == message.destination == self._wallet

    def _apply_fault(self, fault: ChainFault) -> None:
        previous_mode, self.fault = self.mode, fault
        self._index.unparsable_account = fault.address if fault.mode == "unparsable" else None
        if fault.mode == previous_mode:
            return
        self._index.clear_faults()
        if "deferred" in (previous_mode, fault.mode):
            self._chain.set_deferred_account(self._wallet if fault.mode == "deferred" else None)
        if fault.mode == "lag":
            self._index.freeze_head()
        elif fault.mode == "gap":
            self._index.hide_next_transaction(fault.address or self._wallet)
