"""Makes up for an indexer, which can split a trace at any message and leave gaps in a history."""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from adapters.ton.source import ChainSource, HistoryRecord
from workflows.chain.transactions import ChainTransaction, Trace

_MAX_SEARCH_ROUNDS = 32


class HistoryEnd(Protocol):
    """The last stored transaction of an account."""

    @property
    def last_lt(self) -> int: ...

    @property
    def last_hash(self) -> str: ...

    @property
    def deployed(self) -> bool: ...


def extend_trace(
    chain: ChainSource, trace: Trace, readers: Collection[Callable[[Trace], object]]
) -> Trace:
    """Return `trace` with every transaction that `readers` look up and `chain` can find.

    Each round searches for the missing messages of all `readers` together.
    """
    searched: dict[str, ChainTransaction | None] = {}
    missing_hashes: set[str] = set()

    def get_receiver(message_hash: str) -> ChainTransaction | None:
        receiver = searched.get(message_hash) or trace(message_hash)
        if receiver is None and message_hash not in searched:
            missing_hashes.add(message_hash)
        return receiver

    for _ in range(_MAX_SEARCH_ROUNDS):
        for read in readers:
            read(get_receiver)
        if not missing_hashes:
            break
        searched |= dict.fromkeys(missing_hashes) | chain.find_receivers(missing_hashes)
        missing_hashes.clear()
    return get_receiver


def take_contiguous_prefix(
    cursor: HistoryEnd, records: Sequence[HistoryRecord]
) -> Sequence[HistoryRecord]:
    """Return the `records` that link to `cursor`, up to the first gap. The indexer fills gaps."""
    last_link, deployed = (cursor.last_lt, cursor.last_hash), cursor.deployed
    for index, record in enumerate(records):
        transaction = record.transaction
        # An account that does not exist has no history to link to, even if it has had transactions.
        starts_history = transaction.previous_lt == 0 and not deployed
        if not starts_history and (transaction.previous_lt, transaction.previous_hash) != last_link:
            return records[:index]
        last_link, deployed = (transaction.lt, transaction.hash), transaction.deployed
    return records
