"""xlsx workbooks: which sheet holds the payout, and what each cell holds."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.utils import coordinate_to_tuple, range_boundaries

from tonrail.payouts.parsing.columns import score_header
from tonrail.payouts.parsing.tables import (
    ADDRESS_LIKE,
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_HEADER_ROW,
    Cell,
    InvalidCell,
    Line,
    Table,
    UnreadableFile,
    collect_lines,
)
from workflows.text import trim_text

MAX_UNPACKED_BYTES = 256 * 2**20
MERGED = InvalidCell("is merged with the cell above; unmerge them and fill in each row", "(merged)")
_NOT_CALCULATED = InvalidCell(
    "is a formula with no value yet; open the file and save it again", "(formula)"
)
_LAST_ROW = 2**20

# openpyxl's streaming reader does not pass these three on.
_HIDDEN_ROW = re.compile(rb'<row r="(\d+)"[^<>]* hidden="(?:1|true)"')
_MERGED_RANGE = re.compile(rb'<mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_BARE_FORMULA = re.compile(
    rb'<c r="(\w+)"(?: s="\d+")?(?: t="n")?><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def read_workbook(data: bytes, sheet_name: str | None) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings():
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise UnreadableFile("the workbook unpacks to more than 256 MB; split it")
            warnings.simplefilter("ignore")  # They are about styles and extensions.
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheet = _select_sheet(workbook.worksheets, sheet_name)
            lines = collect_lines(_read_lines(sheet, archive.read(sheet._worksheet_path)))
            return Table(lines, source=f"sheet {sheet.title!r}")
    except UnreadableFile:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part raises.
        raise UnreadableFile(
            f"the file is damaged or is not an xlsx workbook ({error}); save it as xlsx or CSV"
        ) from error


def _select_sheet(sheets: list[Any], name: str | None) -> Any:
    if name is not None:
        matching_sheets = [sheet for sheet in sheets if sheet.title.casefold() == name.casefold()]
        if not matching_sheets:
            raise UnreadableFile(f"there is no sheet {name!r}; there are {_format_titles(sheets)}")
        return matching_sheets[0]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    matching_sheets = [sheet for sheet in visible if _has_payments(sheet)]
    if len(matching_sheets) > 1:
        raise UnreadableFile(
            f"sheets {_format_titles(matching_sheets)} all hold payments; choose with --sheet"
        )
    return (matching_sheets or visible)[0]


def _format_titles(sheets: list[Any]) -> str:
    return ", ".join(repr(sheet.title) for sheet in sheets)


def _has_payments(sheet: Any) -> bool:
    return any(
        score_header(line)
        or (
            any(isinstance(cell, Decimal) for cell in line.cells)
            and any(isinstance(cell, str) and ADDRESS_LIKE.search(cell) for cell in line.cells)
        )
        for line in islice(_read_lines(sheet, b""), MAX_HEADER_ROW)
    )


def _read_lines(sheet: Any, xml: bytes) -> Iterator[Line]:
    hidden = {int(number) for number in _HIDDEN_ROW.findall(xml)}
    invalid_cells = _find_invalid_cells(xml)
    del xml
    sheet.reset_dimensions()  # Some programs write too small a size, which would drop rows.
    for number, row in enumerate(islice(sheet.iter_rows(), _LAST_ROW), start=1):
        cells = [_convert_cell(cell) for cell in row[:MAX_COLUMNS]]
        while cells and cells[-1] == "":
            cells.pop()
        for column, cause in invalid_cells.get(number, {}).items():
            if cells or cause is not MERGED:
                cells += [""] * (column - len(cells))
                cells[column - 1] = cause
        if cells:
            yield Line(number, cells, number in hidden)


def _find_invalid_cells(xml: bytes) -> dict[int, dict[int, InvalidCell]]:
    """Return the merged and uncalculated cells in `xml`, which openpyxl reads as empty."""
    invalid_cells: dict[int, dict[int, InvalidCell]] = {}
    for reference in _BARE_FORMULA.findall(xml):
        row, column = coordinate_to_tuple(reference.decode())
        invalid_cells.setdefault(row, {})[min(column, MAX_COLUMNS)] = _NOT_CALCULATED
    merged = 0
    for reference in _MERGED_RANGE.findall(xml):
        column, top, _, bottom = (edge or 1 for edge in range_boundaries(reference.decode()))
        if (merged := merged + abs(bottom - top)) > MAX_CELLS // 10:
            raise UnreadableFile("the sheet has too many merged cells; unmerge them")
        for row in range(top + 1, bottom + 1):
            invalid_cells.setdefault(row, {})[min(column, MAX_COLUMNS)] = MERGED
    return invalid_cells


def _convert_cell(cell: Any) -> Cell:
    match cell.value:
        case None:
            return ""
        case str(text):
            return trim_text(text.replace("_x000D_", "").replace("\r\n", "\n"))
        case bool(flag):
            return str(flag).upper()
        case int(number) | float(number) if abs(number) < 1e60:
            return _convert_number(number, cell.number_format)
        case datetime.date() | datetime.time() | datetime.timedelta():
            cause = "the spreadsheet holds it as a date; type it again in a text cell"
            return InvalidCell(cause, str(cell.value).removesuffix(" 00:00:00"))
    return InvalidCell("is neither text nor a number")


def _convert_number(value: float, number_format: str) -> Cell:
    if "%" in number_format:
        cause = "is shown as a percentage; format the cell as a number or as text"
        return InvalidCell(cause, f"{value * 100:g}%")
    if isinstance(value, int):
        padded = len(number_format) > len(str(value)) and not number_format.strip("0")
        return str(value).zfill(len(number_format)) if padded else Decimal(value)
    # Binary arithmetic leaves noise in the last digits (0.30000000000000004), which spreadsheets
    # hide by showing fifteen. If nearly all fifteen are in use, the rest may be meant too.
    shown = Decimal(f"{value:.15g}")
    return shown if len(shown.as_tuple().digits) <= 13 else Decimal(repr(value))
