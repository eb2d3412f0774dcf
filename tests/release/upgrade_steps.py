"""The numbered steps of "Upgrading" in CHANGELOG.md, a function for each."""

import re
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import redis

from tests.release.installation import REPOSITORY_ROOT, wait_until
from tonrail.sandbox.programs import POSTGRES, locate_package

COMMANDS_BY_STEP = {4: ["config check"], 5: ["db upgrade"], 6: ["doctor", "reconcile"]}
"""The steps run no other command. tests/test_docs.py compares this with CHANGELOG.md."""


def copy_configuration(release):
    """Step 1. Return the path of a copy with the only change that applies to this file."""
    path = Path(release.variables["TONRAIL_CONFIG"])
    text, change_count = re.subn(
        r"when = \{ amount_at_least = (\{.*?\}) \}", r"from_amount = \1", path.read_text()
    )
    assert change_count == 1
    copy_path = path.with_name("upgraded.toml")
    copy_path.write_text(text)
    return copy_path


def wait_for_celery_submissions(release):
    """Step 2. The test is the only producer, and submits nothing more until step 7."""
    with redis.Redis.from_url(release.variables["TONRAIL_REDIS_URL"]) as client:
        wait_until(
            lambda: not any(b'"tonrail.submit"' in item for item in client.lrange("celery", 0, -1)),
            "the list `celery` to have no tonrail.submit message",
        )


def stop_server_and_back_up(release, server):
    """Step 3, once the worker has stopped. Close the `ExitStack` `server`; dump the database."""
    server.close()
    options = ["--format=custom", f"--file={release.working_directory / 'backup.dump'}"]
    url = release.variables["TONRAIL_DATABASE_URL"]
    subprocess.run([locate_package(POSTGRES) / "pg_dump", *options, url], check=True)


def install_and_check_configuration(release, configuration_path):
    """Step 4. Return the working tree's installation."""
    current = replace(release, source_directory=REPOSITORY_ROOT, api_url=None)
    current = current.override_variables(TONRAIL_CONFIG=str(configuration_path))
    (command,) = COMMANDS_BY_STEP[4]
    assert "The configuration is valid." in current.run_command(command)
    return current


def upgrade_database(current):
    """Step 5."""
    (command,) = COMMANDS_BY_STEP[5]
    assert "version 0002" in current.run_command(command)


@contextmanager
def start_worker_and_verify(current):
    """Step 6, once the server runs. Yield the JSON output of each command."""
    with current.start_worker():
        current.wait_for_worker()
        yield {
            command: current.run_json_command(command, exit_codes=(0, 1))
            for command in COMMANDS_BY_STEP[6]
        }
