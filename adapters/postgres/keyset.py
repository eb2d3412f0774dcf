"""Keyset paging in both directions."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Keyset:
    """Selects the rows beyond the row `id`, nearest first. With no `id`, it starts at one end."""

    id: str | int | None = None
    is_descending: bool = True

    @property
    def operator(self) -> str:
        return "<" if self.is_descending else ">"

    def build_order(self, *columns: str) -> str:
        return ", ".join(f"{column} DESC" if self.is_descending else column for column in columns)


NEWEST_FIRST = Keyset()
