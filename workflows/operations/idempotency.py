"""Idempotency keys, and the fingerprints that decide whether two requests are the same (P1)."""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from workflows.address import Address
from workflows.errors import InvalidRequest
from workflows.operations.models import Operation
from workflows.text import trim_text
from workflows.validation import MAX_NESTING_DEPTH, is_nested_too_deep

MAX_KEY_LENGTH = 255
MAX_REQUEST_BYTES = 65_536

_encode_canonical_json = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), allow_nan=False
).encode
# A string of RFC 9651, section 3.3.3.
_QUOTED_KEY = re.compile(r'"((?:[^"\\]|\\["\\])*)"')
_FIELD_NORMALIZERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("account", "to_account", "customer", "quote_id", "tier"), str),
    "comment": str,
    "currency": str.upper,
    "amount": lambda text: (text if "." in text else f"{text}.").strip("0"),
    "address": lambda text: Address.parse(text).raw,
}


def check_key(key: object) -> str:
    """Validate the idempotency key `key`, and return it without surrounding whitespace."""
    if not isinstance(key, str) or not key.strip():
        raise InvalidRequest("an idempotency key is required", field="key")
    if len(key) > MAX_KEY_LENGTH or not key.isprintable():
        raise InvalidRequest(f"must be at most {MAX_KEY_LENGTH} printable characters", field="key")
    # HTTP trims a header, so every interface must, or one key could create two operations.
    return key.strip()


def unquote_key(key: str) -> str:
    """Return `key` without the quotes and escapes of the IETF `Idempotency-Key` header."""
    while quoted := _QUOTED_KEY.fullmatch(key):
        key = re.sub(r"\\(.)", r"\1", quoted[1]).strip()
    return key


def quote_key(key: str) -> str:
    return json.dumps(key, ensure_ascii=False)


def is_same_request(operation: Operation, kind: object, request: object) -> bool:
    """Return whether `kind` and `request` repeat the request that created `operation`.

    This is for a request that has no fingerprint, since the current configuration refuses it, or
    another one, since `operation` was stored with an untrimmed comment or another default tier.
    """
    if kind != operation.kind or not isinstance(request, dict):
        return False
    if operation.currency is None:
        return request == operation.request
    return _normalize_request(request) == _normalize_request(operation.request)


def _normalize_request(request: dict[str, Any]) -> dict[str, Any]:
    fields = {}
    for name, value in request.items():
        if isinstance(value, str) and name in _FIELD_NORMALIZERS:
            with suppress(ValueError):
                value = _FIELD_NORMALIZERS[name](trim_text(value))
        if value is not None and value is not False and value not in ("", {}):
            fields[name] = value
    return {"customer": fields.get("account"), **fields}


def compute_fingerprint(kind: str, identity: dict[str, Any]) -> str:
    """Hash `kind` and the request fields in `identity`, or raise InvalidRequest if unstorable.

    Fingerprints are stored, so a change to the result breaks the repetition of existing keys.
    """
    text = encode_storable_json(identity, "request")
    return hashlib.sha256(f"[{_encode_canonical_json(kind)},{text}]".encode()).hexdigest()[:32]


def encode_storable_json(document: dict[str, Any], field: str) -> str:
    """Return `document` as canonical JSON, or raise InvalidRequest for `field` if unstorable."""
    if is_nested_too_deep(document):
        raise InvalidRequest(f"is nested more than {MAX_NESTING_DEPTH} deep", field=field)
    try:
        text = _encode_canonical_json(document)
    except ValueError:
        raise InvalidRequest("must not hold NaN or infinity", field=field) from None
    except TypeError as error:
        raise InvalidRequest(f"must be JSON: {error}", field=field) from None
    if len(text) > MAX_REQUEST_BYTES:
        raise InvalidRequest(f"is over {MAX_REQUEST_BYTES} bytes", field=field)
    # Postgres rejects NUL and lone surrogates, which would fail the whole group commit.
    if "\\u0000" in text.replace("\\\\", "") or ("\\ud" in text and not _is_encodable(document)):
        raise InvalidRequest("must not hold NUL or broken Unicode", field=field)
    return text


def _is_encodable(document: dict[str, Any]) -> bool:
    text = json.dumps(document, ensure_ascii=False)
    return text.encode(errors="ignore").decode() == text
