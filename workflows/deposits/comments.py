"""Deposit comments, which identify the owner of a deposit."""

import hmac
import json
import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from workflows.errors import InvalidRequest, WrongState
from workflows.validation import check_name

# No 0, 1, I, L, O or U: they are easily confused with other characters.
_ALPHABET = "23456789ABCDEFGHJKMNPQRSTVWXYZ"
_DERIVED_CHARACTERS = 11
_CYRILLIC_HOMOGLYPHS = str.maketrans("АВЕКМНОРСТУХ", "ABEKMHOPCTYX")


def derive_comment(key: bytes, account: str, customer: str, collision_count: int = 0) -> str:
    """Derive the comment of `account` and `customer`, which cannot be guessed without `key`.

    Its last character is a checksum, which detects any single typo.
    """
    message = json.dumps([account, customer, collision_count]).encode()
    number, base = int.from_bytes(hmac.digest(key, message, "sha256")), len(_ALPHABET)
    digits = [number // base**index % base for index in range(_DERIVED_CHARACTERS)]
    digits.append(-sum(digits) % len(_ALPHABET))
    return "".join(_ALPHABET[digit] for digit in digits)


def normalize_comment(comment: str | None) -> str:
    """Normalize the case, whitespace, invisible characters and homoglyphs of `comment`."""
    # A control character, such as a pasted line end, has become U+FFFD when the body was read.
    normalized = unicodedata.normalize("NFKC", comment or "").replace("\ufffd", "")
    visible = "".join(normalized.split())
    return "".join(filter(str.isprintable, visible)).upper().translate(_CYRILLIC_HOMOGLYPHS)


class OwnedComment(NamedTuple):
    normalized: str
    account: str
    customer: str
    text: str
    """As the customer knows it."""


def parse_owned_comment(fields: Mapping[str, object]) -> OwnedComment:
    """Validate the `account`, optional `customer` and `comment` in `fields`."""
    account, customer = check_name(fields.get("account"), "account"), fields.get("customer")
    customer = account if customer is None else check_name(customer, "customer")
    text = check_name(fields.get("comment"), "comment")
    normalized = normalize_comment(text)
    # A longer one might not fit into the index. An empty one would match every deposit with none.
    if not 1 <= len(normalized) <= 255:
        cause = f"must have 1 to 255 characters after normalizing, not {len(normalized)}"
        raise InvalidRequest(cause, field="comment")
    return OwnedComment(normalized, account, customer, text)


class CommentIndex:
    """Keeps each normalized comment to one customer, and each customer to one comment."""

    def __init__(self, comments: Iterable[OwnedComment] = ()) -> None:
        self._by_comment = {comment.normalized: comment for comment in comments}
        self._by_owner = {
            (comment.account, comment.customer): comment for comment in self._by_comment.values()
        }

    def add_comment(self, comment: OwnedComment) -> bool:
        """Add `comment`, and return whether it is new. Raise `WrongState` if it collides."""
        owner = comment.account, comment.customer
        if current := self._by_owner.get(owner):
            if current.normalized == comment.normalized:
                return False
            cause = f"{comment.customer!r} already has the comment {current.text!r}"
            raise WrongState(cause, field="comment", code="customer_has_comment")
        if comment.normalized in self._by_comment:
            # The other customer is not named: the caller may not reach its account.
            cause = (
                f"{comment.text!r} is another customer's comment, once case, spaces and "
                "look-alike letters are ignored"
            )
            raise WrongState(cause, field="comment", code="comment_taken")
        self._by_comment[comment.normalized] = self._by_owner[owner] = comment
        return True
