"""Final transactions, reduced to what the rules read. Addresses are raw; hashes are hex."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Message:
    hash: str
    """For an external message to a wallet, the normalised hash (TEP-467)."""
    source: str | None
    destination: str | None
    value: int
    forward_fee: int
    bounced: bool
    opcode: int | None
    """The body's first 32 bits, if it has that many."""
    body: str
    """A base64 bag of cells."""
    body_hash: str


@dataclass(frozen=True, slots=True)
class ChainTransaction:
    account: str
    hash: str
    lt: int
    now: int
    previous_lt: int
    previous_hash: str
    trace_id: str
    """The hash of an ancestor, or its own. A hint: an indexer can split a trace at any message."""
    total_fees: int
    succeeded: bool
    """The contract ran and its actions were carried out. Money can arrive without that."""
    bounced_back: bool
    deployed: bool
    """The account was active afterwards."""
    incoming: Message | None
    outgoing: tuple[Message, ...]
    """In the order in which they were sent."""

    @property
    def sent_to_others(self) -> list[Message]:
        """`outgoing` without the account's messages to itself."""
        return [message for message in self.outgoing if message.destination != self.account]

    @property
    def sent_to_self(self) -> list[Message]:
        return [message for message in self.outgoing if message.destination == self.account]

    @property
    def balance_change(self) -> int:
        """Nanotons that the account gained, by the chain's own figures."""
        received = self.incoming.value if self.incoming else 0
        sent = sum(message.value + message.forward_fee for message in self.outgoing)
        return received - sent - self.total_fees


Trace = Callable[[str], ChainTransaction | None]
"""Returns the transaction that received the message with this hash, or None for "not yet"."""
