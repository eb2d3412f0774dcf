"""Field types for requests, and the formatting of validation errors."""

import base64
import re
from typing import Annotated

from pydantic import AfterValidator, ValidationError

from workflows.address import Address


def _parse_hash(text: str) -> str:
    if re.fullmatch(r"(0x)?[0-9a-fA-F]{64}", text):
        return base64.b64encode(bytes.fromhex(text[-64:])).decode()
    if re.fullmatch(r"[A-Za-z0-9+/_-]{43}=", text):
        return text.replace("-", "+").replace("_", "/")
    raise ValueError("is not a 32-byte hash in hex or base64")


RawAddress = Annotated[str, AfterValidator(lambda text: Address.parse(text).raw)]
Hash = Annotated[str, AfterValidator(_parse_hash)]


def format_error(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    location = ".".join(str(part) for part in first["loc"]) or "body"
    return f"{location}: {first['msg'].removeprefix('Value error, ')}"
