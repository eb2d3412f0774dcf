"""Showing users' text without letting it act as a control code."""

from datetime import UTC, datetime


def escape_unprintable(value: object) -> str:
    """Format `value` for display, with each unprintable character as its escape sequence."""
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
    text = "" if value is None else str(value)
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
