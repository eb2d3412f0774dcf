"""`tonrail.testing`, and the rules for plug-in steps that need no servers."""

from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel, ValidationError

import tonrail
from steps.framework.compensation import build_undo_outputs, undo_steps
from tonrail.testing import MemoryStorage, build_run, run_step
from worker.container import Container


class Ceiling(BaseModel):
    above: tonrail.Amount


@tonrail.step("testing.ceiling")
def check_ceiling(run, ceiling: Ceiling):
    return {"is_above": run.total > ceiling.above}


@tonrail.step("testing.fee", provides=("fee",))
def return_requested_output(run):
    return run.request.get("output")


def test_a_step_is_callable_and_takes_parameters_in_the_currency_of_the_run():
    run = build_run(currency="USDT", amount="2", fee="0.5")

    assert check_ceiling(run, Ceiling.model_construct(above=2_500_000)) == {"is_above": False}
    assert run_step(check_ceiling, run, above="2.4") == tonrail.Done({"is_above": True})
    with pytest.raises(ValidationError, match="abov"):
        run_step(check_ceiling, run, above="1", abov="1")


@pytest.mark.parametrize("output", [None, {}, {"fee": 5}, {"fee": "-1"}, {"fee": "0.0000000001"}])
def test_a_step_that_provides_a_fee_must_return_a_valid_one(output):
    with pytest.raises(ValueError, match=r"testing\.fee provides a fee, so its output's 'fee'"):
        run_step(return_requested_output, build_run(request={"output": output}))


@pytest.mark.parametrize(
    ("kind", "step_keys", "message"),
    [
        ("transfer", "ledger.reserve testing.fee ledger.settle", "must come before reservation"),
        (
            "swap",
            "quote.accept testing.fee ledger.reserve swap.execute swap.confirm ledger.settle",
            "a swap pays only the fee in its quote",
        ),
    ],
)
def test_a_fee_that_could_not_be_charged_is_refused_at_load(tmp_path, kind, step_keys, message):
    steps = ", ".join(f'{{ use = "{key}" }}' for key in step_keys.split())
    (tmp_path / "tonrail.toml").write_text(
        f'network = "mainnet"\nwallet.address = "0:{"1" * 64}"\nplugins = ["{__name__}"]\n'
        f"workflows.{kind}.steps = [{steps}]"
    )

    with pytest.raises(tonrail.ConfigurationError, match=message):
        Container({"TONRAIL_CONFIG": str(tmp_path / "tonrail.toml")})


def test_a_limit_counts_a_run_once_and_only_within_its_window():
    storage, now = MemoryStorage(), datetime.now(UTC)
    first, second, later = (
        build_run(storage=storage, created_at=now + timedelta(hours=hours)) for hours in (0, 1, 25)
    )

    results = [run.consume_limit("daily", max_count=1) for run in (first, first, second, later)]

    assert results == [True, True, False, True]


def test_a_run_cannot_end_without_the_plugin_that_must_undo_a_step():
    run = build_run(outputs=build_undo_outputs(build_run(), {}))

    with pytest.raises(tonrail.WrongState, match="is not in a loaded plug-in"):
        undo_steps(None, run)
