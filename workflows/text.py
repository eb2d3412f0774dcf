"""Normalizing pasted text. Every interface does it here, so that all store the same request."""

import unicodedata

# The end-of-file mark of DOS, and letters and symbols that are drawn as blanks.
_BLANK_CHARACTERS = frozenset("\x1a\u034f\u115f\u1160\u2800\u3164\uffa0")


def trim_text(text: str) -> str:
    """Return `text` without the whitespace and invisible characters around it."""
    start, end = 0, len(text)
    while start < end and _is_invisible(text[start]):
        start += 1
    while start < end and _is_invisible(text[end - 1]):
        end -= 1
    return text[start:end]


def _is_invisible(character: str) -> bool:
    return (
        character.isspace()
        or unicodedata.category(character) == "Cf"
        or character in _BLANK_CHARACTERS
    )
