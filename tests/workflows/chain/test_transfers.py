import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflows.chain.transactions import Message
from workflows.chain.transfers import TransferAttempt, get_source_state, match_sent_messages


def build_attempt(position, value):
    return TransferAttempt(
        f"op{position}", 1, "signed", "m", position, "TON", value, 0, "to", value, "b"
    )


def build_message(name, value, destination="to", body_hash="b"):
    return Message(str(name), "wallet", destination, value, 0, False, None, "", body_hash)


@given(st.lists(st.integers(1, 4), max_size=12), st.integers(0, 30))
def test_sent_transfers_are_distinguished_from_identical_ones_that_were_skipped(values, balance):
    sent = []
    for position, value in enumerate(values):
        sent.append(build_message(position, value) if value <= balance else None)
        balance -= value if sent[-1] else 0
    batch = [build_attempt(*item) for item in enumerate(values)]
    assert match_sent_messages(batch, [item for item in sent if item]) == sent


def test_a_message_that_no_transfer_explains_leaves_the_whole_batch_undecided():
    batch = [build_attempt(0, 1), build_attempt(1, 2)]
    for unexpected in (
        build_message(1, 3),
        build_message(1, 2, destination="x"),
        build_message(1, 2, body_hash="x"),
    ):
        assert match_sent_messages(batch, [build_message(0, 1), unexpected]) is None
    assert match_sent_messages(batch, [build_message(1, 2), build_message(0, 1)]) is None


def test_an_attempt_is_resolved_from_signed_and_ended_from_sent():
    assert get_source_state("sent", "not_sent") == "signed"
    assert get_source_state("delivered", "returned", "written_off") == "sent"
    with pytest.raises(ValueError, match="signed"):
        get_source_state("signed")
