"""A row's idempotency key: `payout:BATCH:CONTENT:OCCURRENCE`, and `:ATTEMPT` after the first.

Nothing in it depends on the file's name, format or order, or on how a value is spelt.
These keys are stored for ever, so changing how they are made would pay old batches again.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping
from decimal import Context, Decimal
from typing import Any, NamedTuple

from workflows.address import Address
from workflows.errors import InvalidRequest

PREFIX = "payout:"
MAX_BATCH_NAME_LENGTH = 100

_KEY = re.compile(rf"{PREFIX}([\w-]+):([0-9a-f]{{32}}):([0-9]+)(?::([0-9]+))?")
_EXACT = Context(prec=250)


class RowKey(NamedTuple):
    batch: str
    content: str
    occurrence: int
    """Which of the batch's identical rows this is, from 1."""
    attempt: int = 1

    def __str__(self) -> str:
        key = f"{PREFIX}{self.batch}:{self.content}:{self.occurrence}"
        return key if self.attempt == 1 else f"{key}:{self.attempt}"

    @classmethod
    def parse(cls, key: str) -> RowKey | None:
        match = _KEY.fullmatch(key)
        return cls(match[1], match[2], int(match[3]), int(match[4] or 1)) if match else None


def normalize_batch_name(text: str) -> str:
    """Return the canonical form of `text`, so that `May 2027` and `may-2027` are one batch."""
    name = "-".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))
    if not 0 < len(name) <= MAX_BATCH_NAME_LENGTH:
        raise InvalidRequest(f"needs 1 to {MAX_BATCH_NAME_LENGTH} letters or digits", field="batch")
    return name


def compute_content_hash(request: Mapping[str, Any]) -> str:
    """Return a digest of what the valid `request` pays, from whom and to whom."""
    parts = [
        request["account"],
        request.get("customer") or request["account"],
        request.get("to_account"),
        Address.parse(request["address"]).raw if "address" in request else None,
        request["currency"],
        f"{Decimal(request['amount']).normalize(_EXACT):f}",
        request.get("comment") or None,
        bool(request.get("fee_included")),
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
