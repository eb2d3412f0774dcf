"""The examples in the OpenAPI document."""

from typing import Any

_AT = "2027-01-05T12:00:00Z"
_ID = "op_0658a7b3c1d2e09f4b6c7d8e9f01"
ADDRESS = "UQAREREREREREREREREREREREREREREREREREREREREREbvW"

WITHDRAWAL = {"account": "alice", "currency": "USDT", "amount": "25", "address": ADDRESS}
TRANSFER = {"account": "treasury", "to_account": "alice", "currency": "USDT", "amount": "100"}
QUOTE_REQUEST = {"account": "alice", "sell": "USDT", "buy": "TON", "amount": "10"}
SWAP = {"quote_id": "quote_0658a7b3c1d2e0a1b2c3d4e5f607"}
DECISION = {"hold_id": "hold_0658a7b3c1d2e0b7c8d9e0f1a2b3", "reason": "Confirmed by phone"}

OPERATION: dict[str, Any] = {
    "id": _ID,
    "kind": "withdrawal",
    "key": "payout-1042",
    "status": "pending",
    "account": "alice",
    "customer": "alice",
    "currency": "USDT",
    "amount": "25",
    "request": WITHDRAWAL,
    "created_at": _AT,
}
QUOTE = {
    **QUOTE_REQUEST,
    "id": SWAP["quote_id"],
    "customer": "alice",
    "fee": "0.5",
    "expected": "3.32",
    "minimum": "3.3034",
    "slippage_bps": 50,
    "price_impact_bps": 1,
    "venue": "stonfi",
    "expires_at": _AT,
}
PREVIEW = {"request": WITHDRAWAL, "currency": "USDT", "fee": "0.5", "total": "25.5", "net": "25"}
BALANCES = {"USDT": {"available": "74.5", "reserved": "25.5"}}
DEPOSIT_DETAILS = {
    "address": ADDRESS,
    "comment": "7K3M9QX2TDWA",
    "links": {"TON": f"ton://transfer/{ADDRESS}?text=7K3M9QX2TDWA"},
}
STEP = {
    "use": "fee.calculate",
    "state": "done",
    "parameters": {},
    "skipped": None,
    "output": {"fee": "0.5"},
    "attempts": [
        {
            "number": 1,
            "outcome": "done",
            "reason": None,
            "detail": None,
            "at": _AT,
            "task_id": "5b1f0c9e-3d52-4a7b-9c41-8e6f2a7d0b13",
        }
    ],
}
ENTRY = {
    "id": 17,
    "reference": _ID,
    "movement": "reserve",
    "account": "alice",
    "book": "available",
    "currency": "USDT",
    "amount": "-25.5",
    "at": _AT,
}
HOLD = {
    "id": DECISION["hold_id"],
    "operation_id": _ID,
    "step": "review.require",
    "kind": "review",
    "reason": "review_required",
    "detail": "",
    "matter": "review at step 4",
    "approvals_needed": 2,
    "opened_at": _AT,
    "approved_by": ["first-operator"],
}
EVENT = {
    "id": "evt_0658a7b3c1d2e02a",
    "sequence": 42,
    "type": "operation.completed",
    "timestamp": _AT,
    "data": {**OPERATION, "status": "completed", "fee": "0.5", "finished_at": _AT},
}
CURRENCY = {"code": "TON", "decimals": 9, "master": None, "minimums": {"deposit": "0.05"}}
REVIEW = {
    "operation": {**OPERATION, "status": "held", "hold_id": HOLD["id"]},
    "hold_id": HOLD["id"],
    "hold": {**HOLD, "actions": ["approve", "reject"]},
}
FREEZE = {"customer": "mallory", "person": "first-operator", "reason": "Court order", "at": _AT}
AUDIT_RECORD = {
    "id": 7,
    "at": _AT,
    "actor": "first-operator",
    "action": "freeze",
    "subject": "mallory",
    "details": {"reason": "Court order"},
}
SIGNING = {"reason": None, "detail": None}
STATUS = {
    "signing": SIGNING,
    "dependencies": [
        {
            "name": "toncenter",
            "state": "failing",
            "success_age_seconds": 42.0,
            "error_age_seconds": 1.5,
            "error": "Toncenter answered /transactions with HTTP 503",
        }
    ],
    "backlogs": [],
    "unknown_transfers": 0,
    "follower_lag_seconds": {"TON": 1.2},
    "webhook_lag_seconds": {"backend": 0},
    "reconciliation": {"at": _AT, "agrees": True, "problems": []},
}
TREASURY = {"TON": {"hot_wallet": "1200", "spendable_now": "1199.88", "cold": "0"}}
RECONCILIATION = {
    "agrees": True,
    "wallet": {"TON": {"chain": "1200", "books": "1200", "gap": "0"}},
    "problems": [],
}
UNKNOWN_TRANSFER = {
    "transfer": "7f" * 32,
    "sent_at": _AT,
    "amount": "25",
    "currency": "USDT",
    "recipient": ADDRESS,
    "comment": None,
    "match": _ID,
    "match_step": "ton.send",
    "write_off_asked_by": None,
}
BINDINGS = {"bound": {UNKNOWN_TRANSFER["transfer"]: _ID}}
ENDPOINT = {
    "name": "backend",
    "waiting": 0,
    "given_up": 0,
    "failing_since": None,
    "last_failure": None,
    "gone": False,
}
ROW_CHECK = {"request": WITHDRAWAL, "fee": "0.5", "total": "25.5"}
ROW_KEY = f"payout:2027-05:{'7f' * 16}:1"
DUPLICATE_ROW = {"key": ROW_KEY, "created_at": _AT}
ROW_RESULT = {"key": ROW_KEY, "status": 201, "operation": {**OPERATION, "key": ROW_KEY}}


def build_page(item: object) -> dict[str, Any]:
    return {"items": [item], "next": None}
