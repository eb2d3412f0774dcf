"""The examples in docs/integration.md. Those for webhooks and Celery run in those tests."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests.support.doc_examples import find_code_block, list_code_blocks


def matches_example(expected, actual):
    """A reply may have more fields than the page shows, and `...` stands for any text."""
    if isinstance(expected, dict):
        return all(
            name in actual and matches_example(value, actual[name])
            for name, value in expected.items()
        )
    if isinstance(expected, list):
        return len(expected) == len(actual) and all(
            map(matches_example, expected, actual, strict=True)
        )
    if isinstance(expected, str) and isinstance(actual, str):
        return re.fullmatch(".+".join(map(re.escape, re.split(r"\.{3}(?!\.)", expected))), actual)
    return expected == actual


@pytest.mark.skipif(not shutil.which("curl"), reason="the examples are curl commands")
def test_each_command_gives_the_reply_that_the_page_shows(server):
    blocks, last_id = list_code_blocks("integration.md"), ""
    examples = [
        (block[1], blocks[index + 1][1]) for index, block in enumerate(blocks) if block[0] == "sh"
    ]
    assert len(examples) > 10
    for command, expected in examples:
        environment = {**server.environment, "PATH": os.environ["PATH"], "ID": last_id}
        reply = json.loads(
            subprocess.check_output(command, shell=True, env=environment, timeout=90)
        )
        assert matches_example(json.loads(expected), reply), f"{command}\n{reply}"
        last_id = reply.get("id", last_id)


def test_the_python_example_prints_what_the_page_shows(sandbox, monkeypatch, capsys):
    for name, value in sandbox.environment.items():
        monkeypatch.setenv(name, value)
    exec(find_code_block("integration.md", "from tonrail import Client"), {})
    assert capsys.readouterr().out == find_code_block("integration.md", "completed 1")
