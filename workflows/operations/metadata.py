"""A producer's string pairs on an operation. The SQL `list_metadata_pairs` has the same limits."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints, TypeAdapter, ValidationError

from workflows.errors import InvalidRequest
from workflows.validation import get_first_validation_error

_Key = Annotated[str, StringConstraints(strict=True, pattern=r"^[\w.:-]+$", max_length=40)]
_Value = Annotated[str, StringConstraints(strict=True, pattern=r"^[^\x00]*$", max_length=500)]
Metadata = Annotated[
    Annotated[dict[_Key, _Value], Field(max_length=20)] | None,
    AfterValidator(lambda pairs: pairs or None),
]

_ADAPTER: TypeAdapter[dict[str, str] | None] = TypeAdapter(Metadata)


def check_metadata(pairs: object) -> dict[str, str]:
    try:
        return _ADAPTER.validate_python(pairs) or {}
    except ValidationError as error:
        key, cause = get_first_validation_error(error)
        raise InvalidRequest(cause, field=f"metadata.{key}" if key else "metadata") from None


def read_metadata(request: Mapping[str, Any]) -> dict[str, str]:
    """Return the string pairs under `metadata`, where a free-form `request` may have anything."""
    pairs = request.get("metadata")
    if not isinstance(pairs, dict):
        return {}
    return {key: value for key, value in pairs.items() if isinstance(value, str)}
