"""Recordings stored outside the repository, parsed into the types of `workflows`."""

import json
from functools import cache
from pathlib import Path

import pytest

from adapters.ton.toncenter.parsing import parse_transaction

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def read_recording(name):
    """Return the text of the recording `name`, or skip the test if it is absent."""
    path = DATA / name
    if not path.is_file():
        pytest.skip(f"the recording {name} is not part of the repository, and is not in {DATA}")
    return path.read_text()


@cache
def load_mainnet_traces():
    """Return recorded traces, each a list of `Transaction` in logical-time order."""
    lines = read_recording("mainnet/traces.jsonl").splitlines()
    traces = [sorted(json.loads(line)["transactions"], key=lambda row: row["lt"]) for line in lines]
    return [[parse_transaction(_to_api_response(row)) for row in rows] for rows in traces]


def build_trace(transactions):
    """Return a `Trace` that contains only `transactions`."""
    return {
        transaction.incoming.hash: transaction
        for transaction in transactions
        if transaction.incoming
    }.get


def _to_api_response(row):
    """Convert the indexer's database `row` to its API format, deriving phases from `aborted`."""
    messages = [message | {"hash": message["msg_hash"]} for message in row["messages"]]
    sent = [message for message in messages if message["direction"] == "out"]
    phase = {"success": not row["aborted"], "msgs_created": len(sent)}
    return row | {
        "description": {
            "aborted": row["aborted"],
            "compute_ph": phase,
            "action": phase,
            "bounce": row["bounce"] and {"type": row["bounce"]},
        },
        "in_msg": next((message for message in messages if message["direction"] == "in"), None),
        "out_msgs": sent,
    }
