"""The `fee.calculate` step."""

from steps.framework.handler import define_handler, handle_per_run
from workflows.engine.outcomes import Done, Outcome, Reject
from workflows.engine.run import Run
from workflows.ledger.fees import FeeRule
from workflows.swaps.terms import read_quoted_fee


@define_handler(
    "fee.calculate",
    parameters=FeeRule,
    needs=("amount", "funds"),
    provides=("fee",),
    before=("reservation",),
    partial_tables=(*FeeRule.model_fields, "when"),
)
@handle_per_run
def calculate_fee(run: Run) -> Outcome:
    """Add this step's fee to the fees that earlier steps of `run` calculated."""
    fee = run.fee + run.parameters.compute_fee(run.amount)
    if (quoted_fee := read_quoted_fee(run)) is not None:
        fee = min(fee, quoted_fee)
    return check_fee_covered(run, fee) or Done({"fee": run.currency.format(fee)})


def check_fee_covered(run: Run, fee: int) -> Reject | None:
    """Return a rejection if the total `fee` is included in the amount of `run` and uses it up."""
    if run.request.get("fee_included") and fee >= run.amount:
        return Reject("amount_below_fee", f"the fee is {run.currency.describe(fee)}")
    return None
