"""Which of the caller's `TONRAIL_` variables reach the sandbox."""

from pathlib import Path

from tests.support import source_analysis
from tonrail.sandbox.system import select_user_variables


def test_no_variable_that_names_a_real_service_is_passed_on():
    names = {name for name in source_analysis.find_environment_variables() if "WEBHOOK" not in name}
    environment = {f"{name}{suffix}": "real" for name in names for suffix in ("", "_FILE")}

    assert "TONRAIL_DATABASE_URL" in environment
    assert select_user_variables(environment, "misttrack") == {}


def test_secrets_of_webhooks_plugins_and_own_providers_are_passed_on():
    secrets = {"TONRAIL_FRAUD_KEY": "first", "TONRAIL_AML_KEY": "second"}
    environment = {**secrets, "TONRAIL_WEBHOOK_BACKEND_SECRET_FILE": "secret.txt", "HOME": "/"}

    assert select_user_variables(environment, "own") == {
        **secrets,
        "TONRAIL_WEBHOOK_BACKEND_SECRET_FILE": str(Path.cwd() / "secret.txt"),
    }
