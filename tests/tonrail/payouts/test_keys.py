import hashlib

import pytest

from tonrail.payouts.keys import RowKey, compute_content_hash, normalize_batch_name
from workflows.address import format_friendly_address
from workflows.errors import InvalidRequest

RAW = "0:" + "ab" * 32
REQUEST = {"account": "shop", "address": RAW, "currency": "TON", "amount": "10.5"}


def test_the_way_a_key_is_made_never_changes():
    hashed = f'["shop", "shop", null, "{RAW}", "TON", "10.5", null, false]'
    content = hashlib.sha256(hashed.encode()).hexdigest()[:32]
    assert str(RowKey("may", compute_content_hash(REQUEST), 2)) == f"payout:may:{content}:2"
    assert str(RowKey("may", content, 2, 3)) == f"payout:may:{content}:2:3"
    assert RowKey.parse(f"payout:май-1:{content}:2:3") == ("май-1", content, 2, 3)


@pytest.mark.parametrize(
    "reformatted",
    [
        {"address": format_friendly_address(RAW)},
        {"address": format_friendly_address(RAW, bounceable=True)},
        {"address": RAW.upper()},
        {"amount": "010.500"},
        {"customer": "shop", "comment": "", "fee_included": False},
    ],
)
def test_spelling_does_not_change_a_rows_content(reformatted):
    assert compute_content_hash(REQUEST | reformatted) == compute_content_hash(REQUEST)


def test_everything_that_is_paid_does():
    changes = [{}, {"account": "a"}, {"customer": "a"}, {"comment": "a"}, {"currency": "USDT"}]
    changes += [{"amount": "105"}, {"address": "0:" + "cd" * 32}, {"fee_included": True}]
    assert len({compute_content_hash(REQUEST | change) for change in changes}) == len(changes)


def test_a_batch_name_is_the_same_however_it_is_typed():
    assert {normalize_batch_name(name) for name in ["May 2027", " may_2027", "MAY:2027."]} == {
        "may-2027"
    }
    assert normalize_batch_name("1-12") != normalize_batch_name("11-2")
    with pytest.raises(InvalidRequest, match="batch"):
        normalize_batch_name(" - ")
