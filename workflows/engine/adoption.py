"""The rules of a configuration as a flat document, for the audit trail and for comparison."""

import json
from collections.abc import Iterator, Mapping, Set
from typing import Any

from workflows.configuration import Configuration
from workflows.engine.definitions import Definition

# These may differ between hosts, and decide nothing about money. Workflows are added resolved.
_EXCLUDED_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(("plugins", "chain", "engine", "webhooks", "workflows"), True),
    "aml": {"deny_list", "calls_per_second", "timeout_seconds"},
}


def describe_rules(
    configuration: Configuration, definitions: Mapping[str, Definition]
) -> dict[str, Any]:
    """Return the JSON value of each rule by key path, with one entry for each kind and currency."""
    settings = configuration.model_dump(by_alias=True, exclude=_EXCLUDED_SETTINGS)
    settings["aml"]["has_deny_list"] = configuration.aml.deny_list is not None
    settings["workflows"] = {
        kind: {
            "request": definition.request_kind,
            "unscreened_waiver": definition.waiver,
            **{
                currency.code if currency else "steps": [step.describe() for step in steps]
                for currency, steps in definition.steps.items()
            },
        }
        for kind, definition in definitions.items()
    }
    text = json.dumps(
        settings, default=lambda value: sorted(value) if isinstance(value, Set) else str(value)
    )
    return dict(_flatten_table(json.loads(text)))


def compare_rules(
    previous: Mapping[str, Any], current: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """Return `from` and `to` for each key path whose value differs."""
    return {
        key_path: {"from": previous.get(key_path), "to": current.get(key_path)}
        for key_path in sorted({*previous, *current})
        if previous.get(key_path) != current.get(key_path)
    }


def _flatten_table(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten_table(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
