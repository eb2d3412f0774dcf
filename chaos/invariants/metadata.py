"""Each operation has the metadata of its request, and the `metadata.KEY` filter's index agrees."""

from collections import defaultdict
from collections.abc import Iterator

from chaos.invariants.observed_state import ObservedState, Violation


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    indexed_pairs = defaultdict(set)
    for pair, operation_id in state.fetch_rows("SELECT * FROM metadata_pairs"):
        indexed_pairs[operation_id].add(pair)
    for planned in state.list_requests("withdrawal"):
        if row := state.operations.get(planned.key):
            expected = planned.fields.get("metadata", {})
            stored, pairs = row.metadata or {}, indexed_pairs[row.id]
            if stored != expected or pairs != set(map("=".join, expected.items())):
                message = f"metadata {expected} is stored as {stored}, and indexed as {pairs}"
                yield Violation("metadata", message, planned.key)
