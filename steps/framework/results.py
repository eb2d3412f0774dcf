"""Converts the return value of a `@step` function to an outcome that is safe to store."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from adapters.redaction import redact_secrets
from workflows.engine.outcomes import Done, Outcome
from workflows.validation import MAX_NESTING_DEPTH, is_nested_too_deep

MAX_OUTPUT_BYTES = 65_536

_DONE = Done()


def convert_to_outcome(result: object) -> Outcome:
    """Return `result` as an outcome. None, a model or a dict means `Done`."""
    if result is None:
        return _DONE
    if not isinstance(result, Outcome):
        return Done(_normalize_output(result))
    if isinstance(result, Done):
        if result.output is None:
            return result
        return replace(result, output=_normalize_output(result.output))
    # A detail is often an exception's text, which may quote a URL that contains a key.
    return replace(result, detail=redact_secrets(str(result.detail)))


def _normalize_output(output: object) -> dict[str, Any]:
    """Return `output` as JSON-compatible data, after checking its type, size and depth."""
    # `return False` from a check must never mean `Done`.
    if not isinstance(output, BaseModel | Mapping):
        raise TypeError(
            f"a step returns an outcome, a model or a dict, not {type(output).__name__}"
        )
    encoded = to_json(output)
    if len(encoded) > MAX_OUTPUT_BYTES:
        raise ValueError(
            f"a step's output is at most {MAX_OUTPUT_BYTES} bytes of JSON, not {len(encoded)}"
        )
    document = dict(from_json(encoded, allow_inf_nan=False))
    if is_nested_too_deep(document):
        raise ValueError(f"a step's output is nested at most {MAX_NESTING_DEPTH} deep")
    return document
