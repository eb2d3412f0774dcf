"""What a filled swap brought in: how `swap.confirm` records it, and how it is read back."""

from collections.abc import Mapping
from dataclasses import replace

from workflows.chain.resolutions import Resolution, resolve_transfer
from workflows.chain.results import Delivered, Stranded, TransferResult
from workflows.engine.outcomes import Done, Hold
from workflows.engine.run import Run
from workflows.engine.step_keys import SWAP_CONFIRM
from workflows.ledger.postings import (
    Entry,
    Proceeds,
    build_gas_entries,
    build_transfer_entries,
    get_system_book,
)
from workflows.money import TON, Currency
from workflows.swaps.terms import read_swap_terms


def resolve_swap(
    run: Run, result: TransferResult, currencies: Mapping[str, Currency]
) -> Resolution:
    """Return the effects of `result` on `run`. Only a fill differs from any other transfer."""
    if not isinstance(result, Delivered):
        return resolve_transfer(run, result)
    bought = currencies[read_swap_terms(run).buy]
    output = {
        "transaction_hash": result.transaction_hash,
        "received": bought.format(result.proceeds),
    }
    principal = result.proceeds if bought.code == TON.code else 0
    return Resolution(Done(output), entries=build_gas_entries(run, result.carried, principal))


def resolve_stranded_swap(
    run: Run, result: Stranded, recovered: Mapping[Currency, int]
) -> Resolution:
    """Return the effects of `result`. A write-off is reduced by the `recovered` amounts."""
    resolution = resolve_transfer(run, result)
    if isinstance(resolution.outcome, Hold):
        returned = " and ".join(currency.describe(units) for currency, units in recovered.items())
        detail = resolution.outcome.detail + (f"; {returned} came back" if returned else "")
        return Resolution(replace(resolution.outcome, detail=detail))
    entries = [*resolution.entries, *build_recovery_entries(run.id, recovered)]
    return replace(resolution, entries=entries)


def build_recovery_entries(operation_id: str, recovered: Mapping[Currency, int]) -> list[Entry]:
    source, target = get_system_book("in_flight"), get_system_book("losses")
    return [
        entry
        for currency, units in recovered.items()
        for entry in build_transfer_entries(
            operation_id, "recovery", currency, units, source, target
        )
    ]


def resolve_deposited_swap(run: Run, transaction_hash: str) -> Resolution:
    """Return the effects on `run` when its proceeds or refund were posted as another payment.

    Crediting them here too would credit them twice, so after approval the swap credits nothing.
    """
    if "proceeds_deposited" in run.approved:
        return Resolution(Done({"transaction_hash": transaction_hash, "received": "0"}))
    detail = f"the swap's result, transaction {transaction_hash}, was posted as a deposit"
    return Resolution(Hold("proceeds_deposited", detail, kind="write_off", approvals=2))


def read_proceeds(run: Run, currencies: Mapping[str, Currency]) -> Proceeds | None:
    """Return what `run` received in exchange for its funds, or None if it exchanged nothing."""
    if SWAP_CONFIRM not in run.outputs:
        return None
    bought = currencies[read_swap_terms(run).buy]
    return Proceeds(bought, bought.parse(run.outputs[SWAP_CONFIRM]["received"]))
