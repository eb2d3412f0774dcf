"""Recognizes the hashes, addresses, short ids and links that a customer may quote."""

import base64
import re
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import unquote

from workflows.address import Address
from workflows.chain.transactions import ChainTransaction

_HEX_HASH = re.compile(r"(?:0x)?([0-9a-fA-F]{64})")
_BASE64_HASH = re.compile(r"[A-Za-z0-9+/_-]{43}=?")
_SHORT_ID = re.compile(r"(?:…|\.\.\.)?([0-9a-fA-F]{6})")
_LINK = re.compile(r"(?:[a-zA-Z]+://[^/\s]*|[\w.-]+\.[a-zA-Z]{2,}(?::\d+)?)(/[^?#]*).*")
_ADDRESS_LIKE = re.compile(r"[EUk0][Qf]\S{40,52}|-?\d:\w{50,80}")
_BASE64_HASH_LENGTH, _FRIENDLY_ADDRESS_LENGTH = 44, 48


def parse_address(text: str) -> str | None:
    with suppress(ValueError):
        return Address.parse(text).raw
    return None


def parse_hash(text: str) -> str | None:
    if match := _HEX_HASH.fullmatch(text):
        return match[1].lower()
    if _BASE64_HASH.fullmatch(text):
        return base64.b64decode(text.replace("-", "+").replace("_", "/") + "=").hex()
    return None


def parse_short_id(text: str) -> str | None:
    """Return the last six characters of an id, if `text` is one as lists show it."""
    match = _SHORT_ID.fullmatch(text)
    return match[1].lower() if match else None


def parse_link(text: str) -> str | None:
    """Return the hash, address or id that ends the link `text`, whose scheme is optional."""
    if not (match := _LINK.fullmatch(text)):
        return None
    path = unquote(match[1]).replace("\0", "").rstrip("/")
    for length in (_BASE64_HASH_LENGTH, _FRIENDLY_ADDRESS_LENGTH):  # Base64 can contain a slash.
        suffix = path[-length:]
        if path.endswith(f"/{suffix}") and (suffix.endswith("=") or parse_address(suffix)):
            return suffix
    return path.rpartition("/")[2] or None


def find_address_error(text: str) -> str | None:
    """Return why `text` is invalid, if it resembles an address."""
    if _ADDRESS_LIKE.fullmatch(text) and not parse_hash(text):
        try:
            Address.parse(text)
        except ValueError as error:
            return str(error)
    return None


def list_related_hashes(trace: Collection[ChainTransaction], hash_: str) -> list[str]:
    """Return the hashes of the ancestors and descendants of `hash_` in `trace`.

    Other branches are omitted, since those of a batch are other customers' payouts.
    """
    parents: dict[str, str] = {}
    for transaction in trace:
        if transaction.incoming:
            parents[transaction.hash] = transaction.incoming.hash
        parents |= {message.hash: transaction.hash for message in transaction.outgoing}
    # An external message also has a hash that is not normalized, which `trace` does not keep.
    if hash_ not in parents:
        return list(parents)

    def list_lineage(node: str) -> list[str]:
        lineage = [node]
        while (parent := parents.get(lineage[-1])) and parent not in lineage:
            lineage.append(parent)
        return lineage

    return [*list_lineage(hash_), *(node for node in parents if hash_ in list_lineage(node)[1:])]
