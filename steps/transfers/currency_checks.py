"""Keeps runs in a blocked or unverified currency from signing, without delaying the others."""

from collections.abc import Sequence

from adapters.postgres.chain import chain_history, currency_blocks
from steps.framework.handler import RunBatch
from workflows.engine.outcomes import Block, Outcome, Retry
from workflows.engine.run import Run
from workflows.engine.step_keys import QUOTE_ACCEPT
from workflows.swaps.terms import read_swap_terms


def select_runs_or_defer(batch: RunBatch, runs: Sequence[Run]) -> list[Run]:
    """Return the `runs` whose currencies may be sent and received. Save the others' outcomes."""
    if not runs:
        return []
    database, currencies = batch.dependencies.database, batch.dependencies.configuration.currencies
    unverified = currencies.keys() - chain_history.get_matching_cursors(database, currencies).keys()
    outcomes_by_code: dict[str, Outcome] = dict.fromkeys(
        unverified, Retry("jetton_wallet_unknown", "the follower is looking it up")
    )
    for block in currency_blocks.list_blocks(database, currencies):
        outcomes_by_code[block.currency] = Block("currency_blocked", block.detail)
    outcomes: dict[Run, Outcome] = {}
    for run in runs:
        code = run.currency.code
        bought_code = read_swap_terms(run).buy if QUOTE_ACCEPT in run.outputs else code
        if outcome := outcomes_by_code.get(code) or outcomes_by_code.get(bought_code):
            outcomes[run] = outcome
        elif run.currency != currencies.get(code):
            # A process that started before the currency was pinned can have another definition.
            detail = f"the operation was accepted with another master or decimals for {code}"
            outcomes[run] = Block("currency_blocked", detail)
    batch.save_outcomes(outcomes)
    return [run for run in runs if run not in outcomes]
