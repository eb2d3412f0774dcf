"""Removes secrets from text before it is logged or stored."""

import re
from urllib.parse import unquote

_SECRET_VARIABLE = re.compile(r"TONRAIL_\w*(KEY|SECRET|PASSWORD|TOKEN|MNEMONIC|ACCESS_ID|AUTH)\w*")
_URL_PASSWORD = re.compile(r"://[^:/@\s]*:([^\s]{1,2000})@")
_QUERY_PASSWORD = re.compile(r"[?&]\w*password=([^&\s]+)")
# Redacting a shorter value, such as the password `tonrail`, would remove ordinary words.
_MIN_SECRET_LENGTH = 8

# Process-wide, so that a secret read by any component is kept out of every log. Longest first.
_secrets: list[str] = []


def register_secrets(variable: str, value: str) -> None:
    """Redact `value` from now on if `variable` names a secret, or else its URL passwords."""
    if _SECRET_VARIABLE.fullmatch(variable):
        found = [value.strip()]
    else:
        found = _URL_PASSWORD.findall(value) + _QUERY_PASSWORD.findall(value)
    variants = {variant for secret in found for variant in (secret, unquote(secret))}
    new_secrets = {variant for variant in variants if len(variant) >= _MIN_SECRET_LENGTH}
    global _secrets
    _secrets = sorted({*_secrets, *new_secrets}, key=len, reverse=True)


def redact_secrets(text: str) -> str:
    """Return `text` without secrets, URL passwords or characters that Postgres cannot store."""
    for secret in _secrets:
        text = text.replace(secret, "[secret]")
    text = _URL_PASSWORD.sub("://[secret]@", text) if "@" in text else text
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()
