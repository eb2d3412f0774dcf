"""Validation of the filters that lists and reports share."""

from collections.abc import Mapping
from typing import get_args

from workflows.engine.run import Status
from workflows.errors import InvalidRequest
from workflows.validation import check_name


def check_filters(filters: Mapping[str, str | None]) -> dict[str, str]:
    """Return those of `filters` that are not None, validated and normalized."""
    checked = {
        name: check_name(value, name) for name, value in filters.items() if value is not None
    }
    if (status := checked.get("status", "pending")) not in get_args(Status):
        expected = ", ".join(get_args(Status))
        raise InvalidRequest(f"must be one of {expected}, not {status!r}", field="status")
    if "currency" in checked:
        checked["currency"] = checked["currency"].upper()
    return checked
