from dataclasses import replace

import pytest

from workflows.chain.restore_detection import (
    WalletRow,
    Watermark,
    compute_serial_after_restore,
    find_evidence,
    is_catch_up_required,
)
from workflows.identifiers import derive_deposit_id, generate_id

ROW = WalletRow(
    serial=10,
    now=0,
    catch_up_until=None,
    recorded_fingerprint="77 00000001 500",
    fingerprint="77 00000001 500",
    server_restarted=False,
    missing_marks=[],
    is_catch_up_due=False,
    are_transfers_stopped=False,
)
RESTARTED = {"server_restarted": True}
PROMOTED = {"fingerprint": "77 00000002 500", **RESTARTED}


@pytest.mark.parametrize(
    ("changes", "redis_serial", "expected_evidence", "expected_catch_up"),
    [
        pytest.param({}, 10, None, False, id="in sync"),
        pytest.param({}, 9, None, False, id="Redis lags"),
        pytest.param({}, None, None, False, id="Redis emptied"),
        pytest.param({"recorded_fingerprint": None}, None, None, False, id="new database"),
        pytest.param(RESTARTED, 10, None, False, id="restart"),
        pytest.param(RESTARTED, None, None, True, id="restart with Redis emptied"),
        pytest.param(PROMOTED, 10, None, False, id="failover that lost nothing"),
        pytest.param(PROMOTED, 9, None, True, id="failover while Redis lags"),
        pytest.param(PROMOTED, None, "cluster_changed", True, id="failover with Redis emptied"),
        pytest.param({}, 11, "watermark_ahead", True, id="lost message"),
        pytest.param({"missing_marks": [5]}, 10, "watermark_ahead", True, id="lost decision"),
        pytest.param({"is_catch_up_due": True}, 10, None, True, id="unknown message"),
        pytest.param({"fingerprint": "? ? 500"}, None, None, False, id="functions refused"),
        pytest.param({"fingerprint": "? ? 501"}, None, "cluster_changed", True, id="another oid"),
    ],
)
def test_restore_detection(changes, redis_serial, expected_evidence, expected_catch_up):
    row, watermark = replace(ROW, **changes), Watermark(redis_serial)
    evidence = find_evidence(row, watermark)
    assert (evidence and evidence.kind) == expected_evidence
    assert is_catch_up_required(row, watermark) is expected_catch_up


@pytest.mark.parametrize(
    ("redis_serial", "expected"), [(None, 100_010), (5, 100_010), (50, 100_050)]
)
def test_a_restore_skips_past_the_highest_known_serial(redis_serial, expected):
    assert compute_serial_after_restore(ROW, Watermark(redis_serial)) == expected


def test_deposit_ids_sort_by_chain_time_among_generated_ids():
    ids = [
        derive_deposit_id(1_700_000_000, 5, "ff" * 32),
        derive_deposit_id(1_700_000_000, 6, "00" * 32),
        derive_deposit_id(1_700_000_001, 1, "00" * 32),
        generate_id("op"),
        derive_deposit_id(4_000_000_000, 1, "00" * 32),
    ]
    assert sorted(ids) == ids
