"""`tonrail.submit`, from a Python that has Celery and no tonrail package."""

import json
import subprocess
import sys
from importlib.metadata import distribution

import pytest
from packaging.requirements import Requirement

from tests.support.doc_examples import find_code_block
from tests.support.driver import generate_name
from tests.support.http_api import build_treasury_transfer

_SEND = """
import importlib.util, json, sys
assert not any(map(importlib.util.find_spec, ["tonrail", "worker", "workflows", "pydantic"]))
for arguments in json.loads(sys.argv[1]):
    print(json.dumps(app.send_task("tonrail.submit", queue="tonrail:celery", **arguments).get(60)))
"""


@pytest.fixture
def celery_only_directory(tmp_path):
    """A package directory with only `celery[redis]` and its dependencies."""
    pending, visited = [Requirement("celery[redis]")], set()
    while pending:
        requirement = pending.pop()
        if requirement in visited:
            continue
        visited.add(requirement)
        installed = distribution(requirement.name)
        for top_level in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (tmp_path / top_level).exists():
                (tmp_path / top_level).symlink_to(installed.locate_file(top_level))
        for dependency in map(Requirement, installed.requires or []):
            extras = ["", *requirement.extras]
            if not dependency.marker or any(
                dependency.marker.evaluate({"extra": extra}) for extra in extras
            ):
                pending.append(dependency)
    return tmp_path


def test_a_producer_with_only_celery_gets_the_operation_or_the_refusal(
    driver, celery_only_directory
):
    key, request = generate_name(), build_treasury_transfer()
    calls = [
        {"kwargs": {"kind": "transfer", "key": key, "request": request}},
        {"args": ["transfer", key, request]},
        {"args": ["transfer", key, build_treasury_transfer()]},
        {"args": ["transfer", generate_name(), build_treasury_transfer(1.5)]},
        {"args": ["deposit", generate_name(), request]},
        {"args": ["transfer", None, request]},
        {"args": ["transfer", generate_name(), "text"]},
        {"kwargs": {"kind": "transfer", "idempotency_key": key, "request": request}},
    ]
    program = find_code_block("integration.md", "from celery import Celery") + _SEND
    output = subprocess.check_output(
        [sys.executable, "-S", "-c", program, json.dumps(calls)],
        cwd=celery_only_directory,
        env={"TONRAIL_REDIS_URL": driver.sandbox.environment["TONRAIL_REDIS_URL"]},
        text=True,
        timeout=120,
    )
    example, *lines = output.splitlines()
    first, repeated_reply, *refused = map(json.loads, lines)

    assert example == "gift-5"
    assert (first["operation"]["repeated"], repeated_reply["operation"]["repeated"]) == (
        False,
        True,
    )
    assert repeated_reply["operation"]["id"] == first["operation"]["id"]
    assert [(reply["refusal"]["code"], reply["refusal"]["field"]) for reply in refused] == [
        ("key_conflict", "key"),
        *(
            ("invalid_request", field)
            for field in ("amount", "kind", "key", "request", "arguments")
        ),
    ]
    driver.wait_for_status(driver.client.get(first["operation"]["id"]))
    assert driver.get_available_balance(request["to_account"]) == 1
