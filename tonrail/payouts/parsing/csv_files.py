"""CSV as spreadsheets and people save it."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from adapters.text_decoding import decode_text
from tonrail.payouts.parsing.columns import score_header
from tonrail.payouts.parsing.tables import (
    ADDRESS_LIKE,
    MAX_HEADER_ROW,
    Line,
    Table,
    UnreadableFile,
    collect_lines,
)
from workflows.text import trim_text

_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas"}


def read_csv(data: bytes, encoding: str | None) -> Table:
    name = encoding
    try:
        stream = decode_text(io.BytesIO(data), encoding)
        name = codecs.lookup(stream.encoding).name
        text = stream.read().removeprefix("\ufeff")
    except LookupError, UnicodeError:
        raise UnreadableFile(f"the file is not {name} text; name its --encoding") from None
    if "\0" in text:
        raise UnreadableFile("the file is not text; save it as CSV or xlsx, or name its --encoding")
    text = re.sub(r"\Asep=.(?=\n)", "", text)  # Excel's hint is not a row.
    separator = max(_SEPARATORS, key=lambda candidate: _score_separator(text, candidate))
    return Table(
        collect_lines(_read_checked_lines(text, separator)),
        source=f"{'plain' if data.isascii() else name} text, separated by {_SEPARATORS[separator]}",
        separator=separator,
        guessed_code_page=name if encoding is None and name.startswith("cp") else None,
    )


def _score_separator(text: str, separator: str) -> tuple[int, int]:
    """Return the best header score and the count of address cells under `separator`."""
    try:
        lines = list(islice(_read_lines(text[:500_000], separator), MAX_HEADER_ROW))
    except UnreadableFile:
        return 0, 0
    cells = (str(cell) for line in lines for cell in line.cells if len(line.cells) > 1)
    addresses = sum(bool(re.fullmatch(r"[\w:+/-]{48,67}", cell)) for cell in cells)
    return max(map(score_header, lines), default=0), addresses


def _read_lines(text: str, separator: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    number = 0
    try:
        for number, cells in enumerate(reader, start=1):
            if any(cells):
                yield Line(number, [trim_text(cell) for cell in cells])
    except csv.Error:
        raise _build_open_quote_error(number + 1) from None


def _read_checked_lines(text: str, separator: str) -> Iterator[Line]:
    """Yield the lines of `text`. Refuse an unclosed quote, which merges later rows into a cell."""
    for line in _read_lines(text, separator):
        for cell in map(str, line.cells):
            if "\n" in cell and any(
                separator in part
                and (ADDRESS_LIKE.search(part) or part.count(separator) >= len(line.cells) - 1)
                and re.search(rf"{re.escape(separator)} *[0-9]|[0-9]{re.escape(separator)}", part)
                for part in cell.split("\n")[1:]
            ):
                raise _build_open_quote_error(line.number)
        yield line


def _build_open_quote_error(number: int) -> UnreadableFile:
    return UnreadableFile(f'row {number} opens a quote (") that runs on over the rows below it')
