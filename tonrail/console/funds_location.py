"""Describing where an operation's money is, from its entries and its last transfer attempt."""

from collections.abc import Collection, Sequence
from decimal import Context, Decimal

from workflows.chain.transfers import AttemptState
from workflows.chain.wallets import MOVE_KIND
from workflows.deposits.addresses import CONSOLIDATION_KIND, MAINTENANCE_KINDS
from workflows.operations.models import Operation
from workflows.operations.timeline import TimelineStep

_EXACT = Context(prec=100)


def compute_net_amount(operation: Operation, timeline: Sequence[TimelineStep]) -> str | None:
    """Return what the recipient of `operation` gets after fees, or None if it pays nobody."""
    request, outputs = operation.request, {step.use: step.output or {} for step in timeline}
    has_recipient = operation.kind not in ("deposit", *MAINTENANCE_KINDS) and request.keys() & {
        "address",
        "to_account",
    }
    is_unpaid = operation.finished and operation.status != "completed"
    if operation.amount is None or not has_recipient or is_unpaid:
        return None
    if delivered := outputs.get("ton.confirm", {}).get("delivered"):
        return str(delivered)
    if not request.get("fee_included"):
        return operation.amount
    if not outputs.get("ledger.reserve"):  # Until then, another step may add a fee.
        return None
    fee = operation.fee or "0"
    return f"{_EXACT.subtract(Decimal(operation.amount), Decimal(fee)).normalize(_EXACT):f}"


def describe_funds_location(
    operation: Operation,
    movements: Collection[str],
    attempt_state: AttemptState | None,
    deposit_return: Operation | None,
) -> str:
    """`deposit_return` is the operation that returns a deposit, unless none does or it failed."""
    source = operation.account or f"the {operation.request.get('source')} book"
    if operation.kind == MOVE_KIND:
        source = "the source wallet"
    if operation.kind == "deposit":
        if "credit" in movements:
            return f"Credited to {operation.account}."
        if deposit_return:
            return "Sent back." if deposit_return.finished else "Being sent back."
        location = (
            "On its deposit address"
            if "deposit_address" in operation.request
            else "In the hot wallet"
        )
        return f"{location}, in quarantine. It is credited to nobody."
    if operation.kind in MAINTENANCE_KINDS:
        return _describe_maintenance(operation, attempt_state)
    if operation.currency is None:
        return "This kind of operation moves no money."
    if "release" in movements:
        if attempt_state == "written_off":
            return f"Back in {source}, at the service's cost: what was sent is written off."
        return f"Back in {source}. Nothing was paid."
    if "settle" in movements:
        if operation.received:
            return f"Swapped. The proceeds are in {source}."
        if operation.transaction_hash:
            return "With the recipient. The chain shows its delivery."
        return f"Credited to {operation.request.get('to_account')}."
    if operation.kind == MOVE_KIND and operation.status == "completed":
        return "In the destination wallet, which is the service's own."
    if operation.transaction_hash:
        return "Delivered on the chain. The ledger is about to be settled."
    if operation.reason == "stranded":
        return "Stranded on the chain: it left the wallet, and neither arrived nor came back."
    if attempt_state == "sent":
        return "On its way. It has left the wallet, and the chain does not show its arrival yet."
    if attempt_state == "signed":
        return "Signed for sending. The chain does not show it leaving the wallet yet."
    if "reserve" in movements:
        return f"Reserved in {source}. Nothing has left the wallet."
    return f"Nothing has been taken from {source}."


def _describe_maintenance(operation: Operation, attempt_state: AttemptState | None) -> str:
    if operation.kind != CONSOLIDATION_KIND:
        return "On the deposit address. A handover moves no money."
    if operation.transaction_hash:
        return "In the hot wallet."
    if attempt_state == "written_off":
        return "Written off at the service's cost."
    return "On its way to the hot wallet." if attempt_state == "sent" else "On the deposit address."
