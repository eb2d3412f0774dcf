"""The cells of a payout file, whichever format they came from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from workflows.errors import Refusal

MAX_FILE_BYTES = 64 * 2**20
MAX_ROWS = 500_000
MAX_COLUMNS = 256
MAX_CELLS = 5_000_000
MAX_HEADER_ROW = 100

# Loose on purpose: a mistyped address must be reported, not taken for a remark.
ADDRESS_LIKE = re.compile(r"[A-Za-z0-9+/_-]{40}")
_ADDRESS = re.compile(r"-?[0-9]:[0-9a-fA-F]{64}|[EUk0][Qf][A-Za-z0-9+/_-]{46}")


class UnreadableFile(Refusal):
    code = "unreadable_file"


@dataclass(frozen=True, slots=True)
class InvalidCell:
    """A cell that invalidates its row, unless its column is ignored."""

    cause: str
    text: str = ""

    def __str__(self) -> str:
        return self.text


Cell = str | Decimal | InvalidCell
"""Trimmed text, a workbook's number cell, or neither."""


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    """The row's number as a spreadsheet shows it."""
    cells: list[Cell]
    hidden: bool = False

    def get_cell(self, column: int) -> Cell:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True, slots=True)
class Table:
    lines: list[Line]
    """Without the empty ones."""
    source: str
    """How it was read, for the operator who confirms the payout."""
    separator: str | None = None
    guessed_code_page: str | None = None


def is_address(cell: Cell) -> bool:
    """Return whether `cell` has the form of an address. The checksum is not verified."""
    return isinstance(cell, str) and bool(_ADDRESS.fullmatch(cell))


def has_address(line: Line) -> bool:
    """Return whether a cell of `line` contains an address, even a mistyped one."""
    return any(ADDRESS_LIKE.search(str(cell)) for cell in line.cells)


def collect_lines(lines: Iterable[Line]) -> list[Line]:
    kept: list[Line] = []
    cell_count = 0
    for line in lines:
        cell_count += len(line.cells)
        if line.cells.count("") < len(line.cells):
            kept.append(line)
        if len(kept) > MAX_ROWS or cell_count > MAX_CELLS:
            raise UnreadableFile(
                f"the file has more than {MAX_ROWS:,} rows or {MAX_CELLS:,} cells; split it"
            )
    return kept
