"""The accounts that a producer's key reaches (P14)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from workflows.ledger.postings import TREASURY

_TOKEN = re.compile(r"\[!?[^\]]+\]|.", re.DOTALL)
_WILDCARDS = {"*": ".*", "?": "."}


@dataclass(frozen=True)
class AccountScope:
    patterns: Sequence[str]
    """Shell-style patterns. `treasury` is reached only by a pattern that is exactly its name."""

    @cached_property
    def regex(self) -> str:
        """A regular expression with the same meaning in Python and in Postgres."""
        exclusion = "" if TREASURY in self.patterns else f"(?!{TREASURY}$)"
        alternatives = (
            "".join(map(_translate_token, _TOKEN.findall(pattern))) for pattern in self.patterns
        )
        # The lookahead excludes the empty name, under which the service's own books are kept.
        return f"^(?=.){exclusion}(?:{'|'.join(alternatives)})$"

    @property
    def includes_unowned_deposits(self) -> bool:
        """Whether every customer is in scope, so that a deposit with no owner yet must be too."""
        return "*" in self.patterns

    def __contains__(self, account: str) -> bool:
        return re.fullmatch(self.regex, account) is not None


def _translate_token(token: str) -> str:
    if len(token) == 1:
        return _WILDCARDS.get(token) or _escape_character(token)
    negation, members = ("^", token[2:-1]) if token[1] == "!" and token[2:-1] else ("", token[1:-1])
    ranges = (
        f"{_escape_character(low)}-{_escape_character(high)}"
        if low <= high and high
        else "".join(map(_escape_character, low + high))
        for low, high in re.findall(r"(.)(?:-(.))?", members)
    )
    return f"[{negation}{''.join(ranges)}]"


def _escape_character(character: str) -> str:
    return f"\\{character}" if character.isascii() and not character.isalnum() else character
