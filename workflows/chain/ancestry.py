"""Follows an arrival's messages backwards, to find whether one of our wallets caused it (P10)."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Literal

MAX_ANCESTRY_DEPTH = 16
"""About twice the length of a swap's path. It limits the calls that one sender can cause."""

SearchState = Literal[
    "searching",
    "stalled",  # the indexer does not show the next ancestor, or the depth limit was reached
    "own",  # one of our wallets sent `message_hash`
    "foreign",  # the first transaction belongs to another account
]


@dataclass(frozen=True, slots=True)
class ParentMessage:
    """The internal message received by the transaction that sent another message."""

    hash: str
    source: str
    bounced: bool


@dataclass(frozen=True, slots=True)
class AncestrySearch:
    transaction_hash: str
    message_hash: str
    """The earliest known ancestor of the transaction."""
    depth: int
    state: SearchState


def advance_search(
    search: AncestrySearch, parents: dict[str, ParentMessage | None], wallets: Container[str]
) -> AncestrySearch:
    """Return `search` moved back by one message. In `parents`, None marks a root transaction."""
    if search.message_hash not in parents:
        return replace(search, state="stalled")
    parent, depth = parents[search.message_hash], search.depth + 1
    if parent is None:
        return replace(search, state="foreign")
    state: SearchState = "searching" if depth < MAX_ANCESTRY_DEPTH else "stalled"
    # A wallet's bounce of a third party's message is not a message that its key signed.
    if parent.source in wallets and not parent.bounced:
        state = "own"
    return replace(search, message_hash=parent.hash, depth=depth, state=state)
