from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from tonrail.payouts.keys import RowKey
from tonrail.payouts.matching import UNPAID_STATUSES, Outcome, match_rows

PAID, REJECTED = Outcome("completed"), Outcome("rejected")


def never_retry(index, outcome):
    return False


def always_retry(index, outcome):
    return True


def build_key(content, occurrence=1, attempt=1):
    return RowKey("may", content, occurrence, attempt)


def test_identical_rows_are_numbered_in_the_files_order():
    matches, _ = match_rows("may", "aba", [], never_retry)
    assert matches == [(build_key("a"), None), (build_key("b"), None), (build_key("a", 2), None)]


def test_an_edited_row_leaves_its_payment_without_a_row_unless_it_ended_unpaid():
    _, missing = match_rows(
        "may", "c", [(build_key("a"), PAID), (build_key("b"), REJECTED)], never_retry
    )
    assert missing == [(build_key("a"), PAID)]


def test_the_row_left_of_two_identical_ones_is_the_paid_one():
    earlier = [(build_key("a"), REJECTED), (build_key("a", 2), PAID)]
    assert match_rows("may", "a", earlier, always_retry) == ([(build_key("a", 2), PAID)], [])


def test_only_a_retry_gives_an_unpaid_row_another_attempt():
    earlier = [
        (build_key("a", attempt=2), REJECTED),
        (build_key("a"), REJECTED),
        (build_key("b"), Outcome("held")),
    ]
    assert match_rows("may", "ab", earlier, never_retry)[0] == [earlier[0], earlier[2]]
    assert match_rows("may", "ab", earlier, always_retry)[0] == [
        (build_key("a", 1, 3), None),
        earlier[2],
    ]


@given(st.data())
def test_no_history_of_runs_pays_a_row_more_often_than_a_file_listed_it(data):
    stored, listed = {}, Counter()
    for contents in data.draw(st.lists(st.text("abc", max_size=5), max_size=6)):
        listed |= Counter(contents)
        matches, _ = match_rows(
            "may", contents, stored.items(), data.draw(st.sampled_from([never_retry, always_retry]))
        )
        assert len({row_key for row_key, _ in matches}) == len(contents)
        for row_key in [row_key for row_key, outcome in matches if outcome is None]:
            assert row_key not in stored
            if outcome := data.draw(st.sampled_from([PAID, REJECTED, None])):  # None: interrupted
                stored[row_key] = outcome
        paid = Counter(key.content for key in stored if stored[key].status not in UNPAID_STATUSES)
        assert paid <= listed
