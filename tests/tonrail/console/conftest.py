import pytest

from tests.support.console import ConsoleClient, serve_console
from tests.support.driver import SandboxDriver


@pytest.fixture(scope="session")
def url(sandbox):
    with SandboxDriver(sandbox) as driver, serve_console(driver.container) as address:
        yield address


@pytest.fixture
def operator(url, sandbox):
    return ConsoleClient(url, sandbox.environment["TONRAIL_OPERATOR_KEY"])
