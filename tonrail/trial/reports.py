"""The lines of a trial's output, and the assumption that each step and reason tests."""

from dataclasses import dataclass
from typing import Literal

from workflows.errors import Refusal
from workflows.operations.models import Operation
from workflows.operations.timeline import TimelineStep

State = Literal["ok", "warning", "skipped", "waiting", "stopped", "failed"]
"""`waiting` is progress. `stopped` is a hold or a timeout, from which the trial can continue."""

INDEXER = "Toncenter's transactions and traces have the fields that tonrail reads"
PROVIDER = "the provider accepts the address format and chain code, and its reply can be parsed"
WALLET = "the wallet is deployed, accepts the signature, and sends the message"
JETTON = "the jetton matches its configuration, and delivers the signed amount"
ROUTER = "the pinned router quotes and fills as STON.fi v2 does"
LEDGER = "the ledger equals the chain"

_ASSUMPTION_BY_REASON = {
    "aml_no_data": PROVIDER,
    "aml_unavailable": PROVIDER,
    "amount_mismatch": JETTON,
    "awaiting_chain": WALLET,
    "broadcast_failed": WALLET,
    "chain_unavailable": INDEXER,
    "currency_blocked": JETTON,
    "follower_behind": INDEXER,
    "shortfall": LEDGER,
    "signer_unavailable": WALLET,
}
_ASSUMPTION_BY_STEP = {
    "swap.confirm": ROUTER,
    "ton.confirm": "the payment arrives, and Toncenter's trace shows it",
}


@dataclass(frozen=True, slots=True)
class Report:
    state: State
    subject: str
    detail: str
    notes: tuple[str, ...] = ()


def describe_assumption(assumption: str) -> str:
    return f"Not confirmed: {assumption}."


def build_quote_failure(refusal: Refusal) -> Report:
    detail = f"the quote was refused: {refusal.code}: {refusal}"
    return Report("failed", "swap", detail, (describe_assumption(ROUTER),))


def explain_operation(operation: Operation, timeline: list[TimelineStep]) -> tuple[str, list[str]]:
    """Return where and why `operation` has not completed, and notes on what to do about it."""
    step = next((step for step in timeline if step.state in ("current", "stopped")), timeline[-1])
    cause = operation if operation.reason or not step.attempts else step.attempts[-1]
    summary = f"{operation.id} is {operation.status} at {step.use}"
    notes = []
    if assumption := _ASSUMPTION_BY_REASON.get(
        cause.reason or "", _ASSUMPTION_BY_STEP.get(step.use)
    ):
        notes.append(describe_assumption(assumption))
    if cause.reason == "aml_no_data":
        notes.append("A new or testnet address has no history, so this is expected for one.")
    if operation.status == "held":
        notes.append(f"Operators decide the hold {operation.hold_id}: see `tonrail review list`.")
    if operation.status in ("held", "blocked"):
        notes.append(f"See {operation.reason} in docs/runbook.md.")
    notes.append(f"Its steps: tonrail show {operation.id} --full")
    return ": ".join(filter(None, [summary, cause.reason, cause.detail])), notes
