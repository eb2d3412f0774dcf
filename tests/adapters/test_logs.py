"""Secrets stay out of the logs."""

import json
import logging

from adapters import logs
from adapters.settings import Settings


def test_a_secret_is_redacted_from_a_field_at_any_depth(tmp_path, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    Settings({"TONRAIL_AML_KEY": "a-paid-for-key"})
    logs.configure_logging(file=str(tmp_path / "log"))

    data = {"exc": ["a-paid-for-key", 1], "ids": ["op_1", "a-paid-for-key"]}
    logging.getLogger("celery").error("failed", extra={"data": data})

    logging.root.handlers[0].close()
    assert json.loads((tmp_path / "log").read_text())["data"] == {
        "exc": ["[secret]", 1],
        "ids": ["op_1", "[secret]"],
    }
