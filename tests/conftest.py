"""Real servers and sandboxes for every test."""

import shutil
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from adapters.postgres import schema
from adapters.postgres.database import Database
from tests.support.driver import SandboxDriver, generate_name
from tests.support.durability import set_fsync
from tests.support.forked_process import ForkingSandbox
from tests.support.installation import ROOT
from tests.support.keys import MNEMONIC
from tests.support.plugin import WORKFLOWS
from tests.support.plugin_driver import PluginSandboxDriver
from tests.support.ton_network import run_network
from tonrail.sandbox.servers import Postgres
from worker.runtime import garbage_collection

settings.register_profile(
    "tonrail", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("tonrail")

_SLOWEST_MODULES = (
    "test_upgrade",
    "test_crashes",
    "test_public_surface",
    "test_sending",
    "test_screenings",
    "test_going_live",
    "test_swaps",
    "test_recovery",
    "test_message_linking",
    "test_hung_calls",
    "test_signing_limits",
    "test_browser",
    "test_rotation",
    "test_demo",
)
_running_sandboxes = []


@pytest.fixture
def clock():
    """A time that the test sets, for code that takes a clock function."""
    return SimpleNamespace(now=0)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """One server for all tests: make a database in it, and never stop it."""
    # It never recovers from a crash, and its databases live for seconds.
    options = {"full_page_writes": "off", "autovacuum": "off"}
    with Postgres(tmp_path_factory.mktemp("postgres"), options) as server:
        set_fsync(server, "off")
        yield server
        server.crash()  # Its data is thrown away, so a final checkpoint would be wasted.
    shutil.rmtree(server.directory / "cluster")


@pytest.fixture(scope="module")
def database(postgres):
    """A database with the current schema and no worker."""
    url = postgres.create_database(generate_name("database"))
    schema.upgrade_schema(url)
    with closing(Database(url)) as opened:
        yield opened


@pytest.fixture
def durable_commits(postgres):
    """Turn `fsync` on for one test, as `tonrail doctor` requires."""
    set_fsync(postgres, "on")
    yield
    set_fsync(postgres, "off")


@pytest.fixture(scope="session")
def sandbox(postgres, tmp_path_factory):
    """One sandbox with one worker, for tests that use their own accounts and break nothing."""
    with _run_sandbox(tmp_path_factory.mktemp("sandbox"), postgres=postgres) as shared:
        yield shared


@pytest.fixture
def driver(sandbox):
    """The shared sandbox with its client and operators. Fault modes are reset afterwards."""
    with SandboxDriver(sandbox) as shared:
        yield shared
        sandbox.control.put("aml", mode="ok", risky=[])
        sandbox.control.put("chain", mode="ok")


@pytest.fixture
def held_withdrawal(driver):
    """A withdrawal of 5,000 USDT, from an account with 5,005, that waits for two approvals."""
    operation = driver.withdraw(driver.create_account(USDT="5005"), "5000", "USDT")
    yield driver.wait_for_status(operation, "held", "review_required")
    if not driver.operator.get(operation.id).finished:
        driver.operator.cancel(operation.id, "the test is over")


@pytest.fixture
def start_sandbox(postgres, tmp_path_factory):
    """A function that starts a private sandbox from `Sandbox`'s arguments.

    With `postgres=None` it has its own Postgres server too, which the test may crash.
    """
    yield from _create_sandbox_factory(postgres, tmp_path_factory)


@pytest.fixture(scope="module")
def start_module_sandbox(postgres, tmp_path_factory):
    """Like `start_sandbox`, for a module-scoped fixture whose tests share one configuration."""
    yield from _create_sandbox_factory(postgres, tmp_path_factory)


@pytest.fixture(scope="module")
def start_plugin_driver(start_module_sandbox, tmp_path_factory):
    def start_driver(lease_seconds=1.5, **arguments):
        log_directory = tmp_path_factory.mktemp("plugin-logs")
        configuration = {
            "plugins": ["tests.support.plugin"],
            "workflows": WORKFLOWS,
            "engine": {"lease_seconds": lease_seconds},
            "chain": {"poll_seconds": 0.2},
        }
        sandbox = start_module_sandbox(
            configuration=configuration, environment={"NOTES": str(log_directory)}, **arguments
        )
        drivers.append(PluginSandboxDriver(sandbox, log_directory))
        return drivers[-1]

    drivers = []
    yield start_driver
    for plugin_driver in drivers:
        plugin_driver.client.close()


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    with run_network(tmp_path_factory.mktemp("network")) as started:
        yield started


def _create_sandbox_factory(postgres, tmp_path_factory):
    """Yield a function that starts a sandbox, then stop every sandbox that it started."""
    with ExitStack() as stack:

        def start_sandbox(directory=None, **arguments):
            directory = directory or tmp_path_factory.mktemp("sandbox")
            return stack.enter_context(
                _run_sandbox(directory, **{"postgres": postgres, **arguments})
            )

        yield start_sandbox


@contextmanager
def _run_sandbox(directory, *, environment=None, mnemonic=MNEMONIC, **arguments):
    environment = {"PYTHONPATH": str(ROOT), **(environment or {})}
    with ForkingSandbox(
        directory, environment=environment, mnemonic=mnemonic, **arguments
    ) as started:
        _running_sandboxes.append(started)
        yield started
        _running_sandboxes.remove(started)
        for worker in started.workers:
            worker.kill()  # A warm shutdown would add seconds to every test.


def pytest_configure():
    garbage_collection.configure_gc_thresholds()


def pytest_collection_modifyitems(config, items):
    """Deselect the `long` tests unless a path, `-k` or `-m` selects tests, and sort the others."""
    has_paths = config.args_source is pytest.Config.ArgsSource.ARGS
    if not (has_paths or config.option.keyword or config.option.markexpr):
        long_items = [item for item in items if item.get_closest_marker("long")]
        config.hook.pytest_deselected(items=long_items)
        items[:] = [item for item in items if item not in long_items]
    # The slowest modules go first, so that no process starts one of them last.
    items.sort(key=lambda item: item.path.stem not in _SLOWEST_MODULES)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show the end of the sandboxes' logs under a failed test."""
    report = yield
    if report.failed and {"sandbox", "start_sandbox", "postgres"} & set(item.fixturenames):
        for running in _running_sandboxes:
            for process in filter(None, [running.network, running.api, *running.workers]):
                report.sections.append((f"End of {process.log}", process.read_log_tail(40)))
    return report
