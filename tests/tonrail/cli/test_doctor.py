import pytest

from adapters.postgres import schema
from tests.support.command import run_tonrail
from tests.support.driver import generate_address
from tests.support.installation import prepare_external_services


@pytest.fixture
def new_installation(sandbox, tmp_path, monkeypatch):
    """The variables of an installation that has only its key and configuration."""
    monkeypatch.chdir(tmp_path)
    options = ("--network", "mainnet", "--provider", "misttrack", "--funder", generate_address())
    run_tonrail({}, "wallet", "create")
    run_tonrail({}, "init", *options)
    return prepare_external_services(sandbox, redis_number=3) | {
        "TONRAIL_CONFIG": "config/tonrail.toml",
        "TONRAIL_WALLET_MNEMONIC_FILE": "secrets/wallet-mnemonic",
    }


def list_failed_checks(environment, *options):
    result = run_tonrail(environment, "doctor", "--json", *options)
    assert result.code == 1
    return {
        name: f"{check['detail']}: {check['remedy']}"
        for name, check in result.json.items()
        if check["state"] in ("failed", "warning")
    }


def test_doctor_reports_each_incomplete_setup_step_with_a_fix(new_installation, tmp_path):
    schema.upgrade_schema(new_installation["TONRAIL_DATABASE_URL"])
    (tmp_path / "secrets/wallet-mnemonic").chmod(0o644)
    (tmp_path / "config/deny-list.txt").write_text(generate_address()[:-1] + "!\n")
    configuration = tmp_path / "config/tonrail.toml"
    keys = ("min_amount", "min_fee", "min_deposit", "deposit_review_from")
    configuration.write_text(
        configuration.read_text().replace("{ TON =", '{ GONE = "none", TON =')
        + '[limits.unreviewed_outflow]\nGONE = "none"\n'
        + f'[currencies.GONE]\nmaster = "{generate_address()}"\ndecimals = 9\n'
        + "".join(f'{key} = "none"\n' for key in keys)
    )
    asynchronous_url = (
        f"{new_installation['TONRAIL_DATABASE_URL']}?options=-c%20synchronous_commit%3Doff"
    )
    changes = {"TONRAIL_DATABASE_URL": asynchronous_url, "TONRAIL_AML_KEY": "a-wrong-key"}
    failures = list_failed_checks(new_installation | changes, "--screen", generate_address())

    expected = {
        "database": "synchronous_commit in Postgres",
        "key": "chmod 600",
        "wallet": "tonrail wallet deploy",
        "jettons": "currencies.GONE.master",
        "provider": "TONRAIL_AML_KEY",
        "deny list": "aml.deny_list",
        "workers": "celery -A worker worker",
        "rules": "start a worker",
        "signing": "follower_behind",
        "treasury": "treasury.funders",
        "books": "tonrail reconcile",
        "operators": "tonrail keys create",
    }
    assert failures.keys() == expected.keys()
    assert [name for name, words in expected.items() if words not in failures[name]] == []


def test_the_wrong_network_an_evicting_redis_and_a_missing_schema_fail(
    new_installation, driver, tmp_path
):
    configuration = f'network = "testnet"\nwallet.address = "{generate_address(testnet=True)}"'
    (tmp_path / "config/tonrail.toml").write_text(configuration)
    driver.container.redis.config_set("maxmemory-policy", "allkeys-lru")
    try:
        failures = list_failed_checks(new_installation)
    finally:
        driver.container.redis.config_set("maxmemory-policy", "noeviction")

    assert "tonrail db upgrade" in failures["database"]
    assert "allkeys-lru" in failures["redis"]
    assert "serves mainnet, not testnet" in failures["chain"]


def test_a_wallet_is_not_deployed_at_a_depositors_cost(new_installation, sandbox):
    schema.upgrade_schema(new_installation["TONRAIL_DATABASE_URL"])
    assert "the treasury needs at least" in run_tonrail(new_installation, "wallet", "deploy").err
    address = run_tonrail(new_installation, "wallet", "show", "--json").json["address"]
    sandbox.control.post("deposits", currency="TON", amount="5", to=address)

    assert (
        "did not come from treasury.funders"
        in run_tonrail(new_installation, "wallet", "deploy").err
    )
    assert run_tonrail(new_installation, "wallet", "show", "--json").json["deployed"] is False
