"""A batch may contain runs that an earlier limit has counted already."""

import pytest

from adapters.postgres.ledger.usage import lock_and_load_usage, save_usage
from steps.limits import LimitParameters
from tests.support.driver import generate_name
from workflows.engine.plans import Plan, PlannedStep
from workflows.engine.run import Run
from workflows.money import TON

PLAN = Plan("withdrawal", TON, (PlannedStep("limit.check", {}),))


def build_run(customer):
    claim = (0, 1, False, 1, 0, 0, None, {}, [], "pending", None)
    run = Run(generate_name(), PLAN, *claim, customer, "available", customer, "", 60, {})
    run.parameters = LimitParameters(window_hours=24)
    return run


def record_usage(database, *runs):
    """Record the usage of `runs`, and return each run's window totals including that run."""
    with database.transaction() as transaction:
        usage, totals = lock_and_load_usage(transaction, runs), {}
        for run in usage.runs:
            totals[run] = usage.get_totals_with_run(run)
            usage.count_run(run)
        save_usage(transaction, usage)
    return [totals[run] for run in runs]


@pytest.mark.parametrize("second_window_hours", [24, 168])
def test_a_run_at_a_second_limit_still_counts_towards_the_first(database, second_window_hours):
    customer = generate_name()
    earlier, later = build_run(customer), build_run(customer)
    assert record_usage(database, earlier) == [(60, 1)]

    earlier.parameters = LimitParameters(window_hours=second_window_hours)

    assert record_usage(database, later, earlier) == [(120, 2), (60, 1)]


def test_runs_with_different_windows_count_each_other(database):
    customer = generate_name()
    daily, weekly = build_run(customer), build_run(customer)
    weekly.parameters = LimitParameters(window_hours=168)

    assert record_usage(database, daily, weekly) == [(60, 1), (120, 2)]
