import time
from pkgutil import resolve_name
from xml.etree import ElementTree

import pytest

from benchmarks import chart, registry, results
from benchmarks.engines import workload
from benchmarks.load import InvalidResultError
from benchmarks.options import Options
from benchmarks.tuning import parse_tuning

OPTIONS = Options(
    rounds=3,
    producers=2,
    workers=1,
    runs=5,
    samples=1,
    payouts=1,
    operations=1,
    stored=0,
    waiting=0,
    timeout_seconds=60,
    tuning=parse_tuning([]),
)


def build_summary_without_restate():
    rounds = [
        {
            "tonrail.throughput": {"per_second": tonrail_rate},
            "dbos.throughput": {"per_second": dbos_rate},
        }
        for tonrail_rate, dbos_rate in [(1000, 100), (600, 200), (1600, 400)]
    ]
    return results.summarize_rounds(rounds, {"restate": "npm was not found."}, [], OPTIONS)


def select_names(*patterns):
    selection = registry.select_measurements(list(patterns))
    return [
        f"{suite.name}.{name}" for suite, suite_names in selection.items() for name in suite_names
    ]


def test_ratio_is_median_of_per_round_ratios():
    result = build_summary_without_restate()
    assert result["engine_vs_dbos"] == 4
    assert "at least 10: NOT met" in results.format_result(result)


def test_missing_peer_is_reported_as_not_measured():
    result = build_summary_without_restate()
    assert result["engine_vs_restate"] is None
    assert "restate was not measured. npm was not found." in results.format_result(result)
    texts = [
        element.text for element in ElementTree.fromstring(chart.render_svg(result)) if element.text
    ]
    assert texts[texts.index("Restate, HTTP") + 1] == "not measured"
    assert texts[texts.index("tonrail, Python") + 1] == "1,000"


def test_restate_ratios_use_the_http_measurements():
    metrics = {
        "tonrail.throughput": {"per_second": 4000},
        "tonrail.latency": {"ms": 5},
        "tonrail_http.throughput": {"per_second": 1500},
        "tonrail_http.latency": {"ms": 20},
        "restate.throughput": {"per_second": 1000},
        "restate.latency": {"ms": 10},
    }
    result = results.summarize_rounds([metrics], {}, [], OPTIONS)
    assert (result["http_vs_restate"], result["latency_vs_restate"]) == (1.5, 2)


def test_failed_scenario_leaves_the_keys_of_other_scenarios():
    metrics = {
        "resilience.quote_flood": {
            "withdrawal_seconds": 6,
            "quiet_withdrawal_seconds": 2,
            "max_post_seconds": 0.2,
            "max_ready_seconds": 1.4,
        },
        "resilience.postgres_failover": {"promotion_seconds": 1, "read_only_seconds": 2},
    }
    result = results.summarize_rounds([metrics], {}, ["resilience.redis_failover"], OPTIONS)
    assert (result["quote_flood_vs_quiet"], result["quote_flood_response_seconds"]) == (3, 1.4)
    assert result["failover_recovery_seconds"] is None
    assert "resilience.redis_failover FAILED" in results.format_result(result)


def test_measurement_fails_if_a_checkpoint_is_missing():
    class MissingCheckpointEngine(workload.Engine):
        def submit(self, key):
            pass

        def is_completed(self, key):
            return True

        def list_completion_times(self, keys):
            return [time.time()] * len(keys)

        def count_checkpoints(self, keys):
            return workload.STEP_COUNT * len(keys) - 1

    with pytest.raises(InvalidResultError, match="checkpoints: expected 25, found 24"):
        workload.measure_throughput(MissingCheckpointEngine(), OPTIONS)


def test_measurements_are_selected_by_any_name_part():
    assert select_names("dbos") == ["dbos.latency", "dbos.throughput"]
    assert select_names("cli.help") == ["width.small.cli.help", "width.large.cli.help"]
    assert not any(name.startswith(("width", "resilience")) for name in select_names())


def test_unknown_measurement_or_setting_name_is_rejected():
    with pytest.raises(LookupError, match="dbso"):
        select_names("dbso")
    with pytest.raises(ValueError, match="NAME=VALUE"):
        parse_tuning(["dbos.thread=2"])


# The DBOS package is installed only in the peers' virtual environment.
@pytest.mark.parametrize(
    "suite",
    [suite for suite in registry.SUITES if suite.name != "dbos"],
    ids=lambda suite: suite.name,
)
def test_suite_factory_path_resolves(suite):
    assert callable(resolve_name(suite.factory_path))
