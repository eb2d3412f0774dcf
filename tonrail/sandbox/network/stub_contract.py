"""Stub contracts: Python implements the logic, and the virtual machine makes the transaction.

Python decides what to do and writes that into the account's data. A few instructions then carry
it out, so that gas, fees, bounces and hashes are the chain's own.
"""

from dataclasses import dataclass
from typing import Protocol

from tonrail.sandbox.network.cells import EMPTY, Cell, Writer
from tonrail.sandbox.network.messages import Json, Message, build_internal_message
from tonrail.sandbox.network.tvm import GetMethodResult

STUB_CONTRACT_CODE = (
    Writer()
    .write_bytes(
        bytes.fromhex(
            "ED44 D0 D4 D30F D70B1F"  # Load the actions, the exit code and the iteration count.
            "90 E4"  # Burn gas in an empty loop.
            "20 F2F2"  # Throw the exit code unless it is zero.
            "ED55"  # Set the action list.
        )
    )
    .to_cell()
)
_GAS_PER_ITERATION = 5
_RESERVE, _SEND = 0x36E6B809, 0x0EC3C86D
_RESERVE_ORIGINAL_PLUS_AMOUNT, _RESERVE_ORIGINAL_MINUS_AMOUNT, _SEND_REMAINING_BALANCE = 4, 12, 128


@dataclass(frozen=True, slots=True)
class ContractActions:
    gas: int = 1_000
    exit_code: int = 0
    to: str | None = None
    """Gets `body`, with what is left of the incoming value."""
    body: Cell = EMPTY
    bounce: bool = True
    reserved_nanotons: int = 0
    """Nanotons held back from that value or, if negative, added to it."""
    new_state: Json | None = None
    """The contract's new state, which counts only if the transaction succeeds."""

    def to_data_cell(self) -> Cell:
        actions = EMPTY
        if self.to is not None:
            mode = (
                _RESERVE_ORIGINAL_PLUS_AMOUNT
                if self.reserved_nanotons >= 0
                else _RESERVE_ORIGINAL_MINUS_AMOUNT
            )
            reserve = Writer().write_ref(EMPTY).write_uint(_RESERVE, 32).write_uint(mode, 8)
            send = Writer().write_ref(
                reserve.write_coins(abs(self.reserved_nanotons)).write_flag(False).to_cell()
            )
            message = build_internal_message(None, self.to, 0, self.body, bounce=self.bounce)
            actions = (
                send.write_uint(_SEND, 32)
                .write_uint(_SEND_REMAINING_BALANCE, 8)
                .write_ref(message)
                .to_cell()
            )
        iteration_count = self.gas // _GAS_PER_ITERATION
        return (
            Writer()
            .write_ref(actions)
            .write_uint(self.exit_code, 16)
            .write_uint(iteration_count, 32)
            .to_cell()
        )


class ContractSimulator(Protocol):
    def handle_message(self, state: Json, message: Message, now: int) -> ContractActions: ...

    def run_get_method(self, state: Json, method: str, stack: list[object]) -> GetMethodResult: ...

    def should_delay(self, state: Json) -> bool:
        """Return whether messages to the contract with `state` are delayed."""
