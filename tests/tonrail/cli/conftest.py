from functools import partial

import pytest

from tests.support.command import run_tonrail


@pytest.fixture
def tonrail(driver):
    """`run_tonrail` in the shared sandbox's environment, as the first operator."""
    return partial(run_tonrail, driver.sandbox.environment)
