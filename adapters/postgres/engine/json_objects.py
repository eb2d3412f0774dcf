"""Decodes JSON columns one at a time, so that an unreadable row does not fail a whole query."""

from typing import Any

from pydantic_core import from_json


def decode_object(text: Any) -> dict[str, Any] | None:
    """Return the JSON object in `text`, or None if it holds anything else.

    Postgres accepts JSON that Python does not, such as deep nesting and very long numbers.
    """
    try:
        value = from_json(text or "")
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
