"""What a process checks before it uses the database."""

import pytest

from adapters.postgres import invariants, schema
from adapters.ton.keys import generate_mnemonic
from tests.support.driver import generate_name
from tonrail import Client, ConfigurationError, InvalidRequest, KeyConflict, Submission, Unavailable
from worker.container import Container
from worker.runtime.startup_checks import check_live_runs

WALLET = f"0:{'1' * 64}"
GEM_LIMIT = '[limits.unreviewed_outflow]\nGEM = "none"\n'
GEM = f'{GEM_LIMIT}[currencies.GEM]\nmaster = "0:{"2" * 64}"\ndecimals = 3\n' + "".join(
    f'{key} = "none"\n'
    for key in ("min_amount", "min_fee", "review_from", "min_deposit", "deposit_review_from")
)
PAYMENT = {"account": "alice", "currency": "gem", "amount": "10.50", "address": f"0:{'A' * 64}"}


@pytest.fixture
def create_container(postgres, tmp_path):
    url, containers = postgres.create_database(generate_name("database")), []

    def create_container(top="", network="mainnet", wallet=WALLET, rest="", **variables):
        configuration = tmp_path / "rules.toml"
        configuration.write_text(
            f'{top}\nnetwork = "{network}"\nwallet.address = "{wallet}"\n{rest}'
        )
        environment = {"TONRAIL_CONFIG": str(configuration), "TONRAIL_DATABASE_URL": url}
        containers.append(
            Container(environment | {"TONRAIL_REDIS_URL": "redis://127.0.0.1:1"} | variables)
        )
        return containers[-1]

    create_container.upgrade = lambda: schema.upgrade_schema(url)
    yield create_container
    for container in containers:
        container.close()


def test_a_missing_schema_names_the_upgrade_command_and_upgrading_is_idempotent(
    create_container,
):
    with pytest.raises(ConfigurationError, match="tonrail db upgrade"):
        create_container().database.execute("SELECT")
    create_container.upgrade()
    create_container.upgrade()
    assert create_container().database.fetch_value("SELECT count(*) FROM operations") == 0


def test_the_network_wallet_and_currencies_of_a_database_cannot_change(create_container):
    create_container.upgrade()
    jetton = GEM
    container = create_container(rest=jetton)
    with container.database.transaction() as transaction:
        invariants.pin_currency(transaction, container.configuration.currencies["GEM"])

    for changes, cause in [
        ({"network": "testnet"}, "network is testnet"),
        ({"wallet": f"0:{'9' * 64}"}, "wallet.address"),
        ({"rest": jetton.replace("= 3", "= 4")}, "GEM.decimals"),
        ({"rest": jetton.replace("22", "33")}, "GEM.master"),
        ({"rest": jetton.replace("GEM", "JEM")}, "the code of jetton"),
    ]:
        with pytest.raises(ConfigurationError, match=cause):
            create_container(**changes).database.execute("SELECT")


def test_a_plugin_cannot_be_dropped_while_runs_still_need_its_steps(create_container):
    create_container.upgrade()
    configuration = {
        "top": 'plugins = ["tests.support.plugin"]',
        "rest": '[workflows.job]\nsteps = [{ use = "test.act" }]',
    }
    Client(create_container(**configuration)).submit("job", {}, key="waits")

    check_live_runs(create_container(**configuration))
    with pytest.raises(ConfigurationError, match=r"still need test\.act"):
        check_live_runs(create_container())


def test_a_mnemonic_for_another_wallet_is_refused_and_omitted_from_the_error(create_container):
    words = generate_mnemonic()
    with pytest.raises(ConfigurationError, match=r"wallet\.address is") as error:
        create_container(TONRAIL_WALLET_MNEMONIC=words).wallet  # noqa: B018
    assert words not in str(error.value)


def test_an_unreachable_database_raises_unavailable_without_its_password(create_container):
    url = "postgresql://user:a-long-password@127.0.0.1:1/name"
    with pytest.raises(Unavailable, match="Postgres") as error:
        Client(create_container(TONRAIL_DATABASE_URL=url)).get_balances("alice")
    assert "a-long-password" not in str(error.value)


def test_a_refused_configuration_stores_none_of_its_currencies(create_container):
    create_container.upgrade()
    create_container().database.execute("SELECT")
    with pytest.raises(ConfigurationError, match="network"):
        create_container(network="testnet", rest=GEM.replace("22", "33")).database.execute("SELECT")

    create_container(rest=GEM).database.execute("SELECT")


def test_a_currency_cannot_be_dropped_while_runs_still_move_it(create_container):
    create_container.upgrade()
    Client(create_container(rest=GEM)).submit("withdrawal", PAYMENT, key="waits")

    check_live_runs(create_container(rest=GEM))
    with pytest.raises(ConfigurationError, match="still move GEM"):
        check_live_runs(create_container())


@pytest.mark.parametrize("kind", ["withdrawal", "job"])
def test_a_repeat_returns_its_operation_after_the_request_becomes_invalid(create_container, kind):
    create_container.upgrade()
    job = '[workflows.job]\nsteps = [{ use = "review.require" }]'
    first = Client(create_container(rest=GEM + job)).submit(kind, PAYMENT, key="used")
    client = Client(create_container())

    repeated = client.submit(kind, PAYMENT, key="used")
    repeat, other, new = client.submit_many(
        [
            Submission(kind, "used", PAYMENT),
            Submission(kind, "used", PAYMENT | {"amount": "105"}),
            Submission(kind, "new", PAYMENT),
        ]
    )

    assert [(operation.id, operation.repeated) for operation in (repeated, repeat)] == [
        (first.id, True)
    ] * 2
    assert (type(other), type(new)) == (KeyConflict, InvalidRequest)
