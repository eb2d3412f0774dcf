"""Cursor paging, shared by every list."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from adapters.postgres.keyset import Keyset
from workflows.errors import InvalidRequest
from workflows.validation import check_name

MAX_PAGE_SIZE = 1000
BACKWARD_PREFIX = "before-"
"""Marks a `previous` cursor. With no id after it, it is the cursor of the last page."""


@dataclass(frozen=True, slots=True)
class Page[Item]:
    items: list[Item]
    next: str | None
    """The cursor of the following page; None on the last."""

    @classmethod
    def from_items(cls, items: Sequence[Any], limit: int) -> Self:
        """Build a page from `items`, which has more than `limit` if another page follows."""
        return cls(list(items[:limit]), str(items[limit - 1].id) if len(items) > limit else None)


@dataclass(frozen=True, slots=True)
class TwoWayPage[Item](Page[Item]):
    items: list[Item]  # Repeated, or the OpenAPI document would lose the items' type.
    previous: str | None = None
    """The cursor of the preceding page; None on the first."""


def build_page[Item](rows: Sequence[Item], limit: int, cursor: str | None) -> TwoWayPage[Item]:
    """Build a page from up to `limit` + 1 `rows`, in the order of `cursor`'s keyset."""
    items: list[Any] = list(rows[:limit])
    if not items:
        return TwoWayPage([], None)
    has_next, has_previous = len(rows) > limit, bool(cursor)
    if cursor and cursor.startswith(BACKWARD_PREFIX):
        items.reverse()
        has_next, has_previous = cursor != BACKWARD_PREFIX, has_next
    return TwoWayPage(
        items,
        str(items[-1].id) if has_next else None,
        f"{BACKWARD_PREFIX}{items[0].id}" if has_previous else None,
    )


def iterate_backward[Item](fetch_page: Callable[[str], TwoWayPage[Item]]) -> Iterator[list[Item]]:
    """Return an iterator of a whole list in reverse, by page.

    One page is fetched at once, so that a refusal precedes a streamed response.
    """

    def iterate_from(page: TwoWayPage[Item]) -> Iterator[list[Item]]:
        yield page.items[::-1]
        while page.previous:
            page = fetch_page(page.previous)
            yield page.items[::-1]

    return iterate_from(fetch_page(BACKWARD_PREFIX))


def check_limit(limit: int) -> int:
    if not 1 <= limit <= MAX_PAGE_SIZE:
        raise InvalidRequest(f"must be from 1 to {MAX_PAGE_SIZE}, not {limit}", field="limit")
    return limit


def parse_keyset(cursor: str | None, *, is_numeric: bool, is_newest_first: bool = True) -> Keyset:
    """Return the keyset of `cursor`, a page's `next` or `previous`."""
    text = (cursor or "").removeprefix(BACKWARD_PREFIX)
    is_descending = is_newest_first == (text == (cursor or ""))
    if is_numeric:
        return Keyset(parse_numeric_cursor(text), is_descending)
    return Keyset(check_name(text, "cursor") if text else None, is_descending)


def parse_numeric_cursor(cursor: str | None) -> int | None:
    if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise build_cursor_error(cursor)
    return int(cursor) if cursor else None


def build_cursor_error(cursor: str) -> InvalidRequest:
    cause = f"{cursor[:100]!r} is invalid: expected the 'next' value of the previous page"
    return InvalidRequest(cause, field="cursor")
