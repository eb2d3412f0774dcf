"""The `tonrail` command, run inside the test's process: a new one costs a second of imports."""

import json
import os
import sys
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import pytest
from typer.testing import CliRunner

from tonrail.cli import main
from tonrail.cli.connection import PRODUCER, open_client


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def run_tonrail(environment, *words, typed=""):
    with (
        CliRunner().isolation(input=typed, env=environment) as (out, err, *_),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(sys, "argv", ["tonrail", *map(str, words)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        sys.stdout.flush()
        sys.stderr.flush()
        return CommandResult(exit_info.value.code, out.getvalue().decode(), err.getvalue().decode())


def run_command(driver, *arguments, second=False, typed=""):
    """Run a command in the sandbox of `driver`, as its first or `second` operator."""
    environment = dict(driver.sandbox.environment)
    if second:
        environment["TONRAIL_OPERATOR_KEY"] = environment["TONRAIL_SECOND_OPERATOR_KEY"]
    return run_tonrail(environment, *arguments, typed=typed)


@contextmanager
def open_producer_client(environment):
    """Yield the client that a producer's command uses under `environment`."""
    with mock.patch.dict(os.environ, environment), open_client(PRODUCER) as client:
        yield client
