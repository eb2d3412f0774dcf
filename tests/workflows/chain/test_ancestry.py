"""Each result of following an arrival back by one message."""

import pytest

from workflows.chain.ancestry import (
    MAX_ANCESTRY_DEPTH,
    AncestrySearch,
    ParentMessage,
    advance_search,
)

CASES = {
    "sender not indexed": (0, {}, "stalled"),
    "root transaction": (0, {"child": None}, "foreign"),
    "third party": (0, {"child": ParentMessage("parent", "other", False)}, "searching"),
    "hot wallet": (0, {"child": ParentMessage("parent", "hot", False)}, "own"),
    "hot wallet's bounce": (0, {"child": ParentMessage("parent", "hot", True)}, "searching"),
    "depth limit": (
        MAX_ANCESTRY_DEPTH - 1,
        {"child": ParentMessage("parent", "other", False)},
        "stalled",
    ),
}


@pytest.mark.parametrize(("depth", "parents", "expected"), CASES.values(), ids=CASES)
def test_only_a_root_transaction_proves_that_an_arrival_is_foreign(depth, parents, expected):
    search = advance_search(
        AncestrySearch("arrival", "child", depth, "searching"), parents, {"hot"}
    )
    assert search.state == expected
    assert search.message_hash == ("parent" if parents.get("child") else "child")
