"""Checks on values from a chain source. A value of an unexpected shape is `ChainUnavailable`."""

from collections.abc import Iterator
from contextlib import contextmanager

from workflows.errors import ChainUnavailable


@contextmanager
def translate_parse_errors(subject: str) -> Iterator[None]:
    """Raise any error of the block, which must only parse `subject`, as `ChainUnavailable`."""
    try:
        yield
    except ChainUnavailable:
        raise
    except Exception as error:  # pytoniq-core raises bare exceptions for malformed cells.
        # Only a KeyError's text is ours: others quote the response, which may echo the API key.
        cause = f"no {error}" if isinstance(error, KeyError) else type(error).__name__
        raise ChainUnavailable(f"the chain API sent a malformed {subject} ({cause})") from None


def require_type[T](expected_type: type[T], value: object) -> T:
    if type(value) is not expected_type:
        raise TypeError(f"expected {expected_type.__name__}, got {type(value).__name__}")
    return value


def parse_unsigned_int(value: object) -> int:
    """Return `value`, an integer or its decimal text, as a non-negative integer."""
    result = int(value) if isinstance(value, str) else require_type(int, value)
    if result < 0:
        raise ValueError(f"expected a non-negative integer, got {result}")
    return result
