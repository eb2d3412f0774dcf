"""A dependency's records, and the state that follows from them."""

import pytest

from adapters import health
from adapters.postgres.reporting.health import store_observations
from adapters.redaction import register_secrets
from tests.support.driver import generate_name
from workflows.health import Observation, evaluate_health


@pytest.mark.parametrize(
    ("name", "success_age", "error_age", "expected"),
    [
        ("signer", None, None, "unknown"),
        ("signer", 3600, None, "ok"),
        ("signer", 1, 2, "ok"),
        ("signer", 2, 1, "failing"),
        ("signer", None, 1, "failing"),
        ("signer", 3600, 121, "unknown"),
        ("workers.aml", None, None, "failing"),
        ("workers.aml", 7, None, "failing"),
        ("workers.aml", 2, None, "ok"),
    ],
)
def test_the_state_follows_the_latest_observation(name, success_age, error_age, expected):
    assert evaluate_health(name, Observation(success_age, error_age)).state == expected


def test_a_new_dependency_joins_by_tracking_its_calls(driver):
    name, secret = generate_name("signer"), generate_name("secret")
    register_secrets("TONRAIL_SIGNER_KEY", secret)

    def report_health():
        store_observations(driver.database, {name: health.collect_observations()[name]})
        dependencies = driver.container.health.list_dependencies()
        return next((item.state, item.error) for item in dependencies if item.name == name)

    with pytest.raises(OSError, match="refused"), health.track_call(name):
        raise OSError(f"refused {secret}")
    assert report_health() == ("failing", "refused [secret]")
    with health.track_call(name):
        pass
    assert report_health() == ("ok", "refused [secret]")
