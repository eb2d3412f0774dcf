"""Field types that requests, the configuration and step parameters share."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
)

from workflows.address import Address
from workflows.errors import InvalidRequest
from workflows.money import Currency
from workflows.text import trim_text

# Stored JSON that is too deep to parse would fail every run in the same claimed batch.
MAX_NESTING_DEPTH = 32


class StrictModel(BaseModel):
    """An immutable model that rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _require_printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must not hold control or invisible characters")
    return text


def _parse_base_units(value: object, info: ValidationInfo) -> int:
    if not isinstance(info.context, Currency):
        raise ValueError("is an amount, but this kind of operation has no currency")
    return info.context.parse(value)


def describe_amount(units: int, info: ValidationInfo) -> str:
    """Format `units` for a validator's error message, in the currency being validated."""
    return info.context.describe(units) if isinstance(info.context, Currency) else str(units)


Trim = BeforeValidator(lambda value: trim_text(value) if isinstance(value, str) else value)
Name = Annotated[
    str,
    StringConstraints(strict=True, min_length=1, max_length=255),
    Trim,
    AfterValidator(_require_printable),
]
ReasonText = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=2000, pattern=r"^[^\x00]*$"),
]
RawAddress = Annotated[str, AfterValidator(lambda text: Address.parse(text).raw)]
Amount = Annotated[int, BeforeValidator(_parse_base_units)]
"""A step parameter written as a decimal string, and read as base units of the run's currency."""

_NAME_ADAPTER, _REASON_ADAPTER = TypeAdapter(Name), TypeAdapter(ReasonText)


def check_name(value: object, field: str) -> str:
    return _validate_text(_NAME_ADAPTER, value, field)


def check_reason(value: object) -> str:
    return _validate_text(_REASON_ADAPTER, value, "reason")


def _validate_text(adapter: TypeAdapter[str], value: object, field: str) -> str:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise InvalidRequest(get_first_validation_error(error)[1], field=field) from None


def is_nested_too_deep(value: dict[str, Any]) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_NESTING_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return False
    return True


def get_first_validation_error(error: ValidationError) -> tuple[str, str]:
    """Return the key path and cause of `error`, without the input, which may be a secret."""
    details = error.errors(include_input=False, include_url=False)
    # A misspelt key is reported as both unknown and missing. Prefer the unknown-key error.
    detail = min(details, key=lambda candidate: candidate["type"] != "extra_forbidden")
    key_path = "".join(
        f"[{part}]" if isinstance(part, int) else f".{part}" for part in detail["loc"]
    )
    causes = {"extra_forbidden": "is not a known key", "missing": "is required"}
    cause = causes.get(detail["type"], detail["msg"].removeprefix("Value error, "))
    return key_path.lstrip(".")[:200].encode(errors="replace").decode(), cause
