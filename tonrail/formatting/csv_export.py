"""CSV for people to open in a spreadsheet, where text must never run as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(?:\.[0-9]+)?")
# A spreadsheet set to split on semicolons or tabs ignores our quotes, so a cell may begin after
# either, or after a line break. Some also take the full-width signs for the plain ones.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=(?:[^\S\t\r\n]|["\0])*[=+\-@＝＋－＠])""")
# A cell that needs neither quotes nor escaping: empty, a negative number, or printable ASCII that
# starts with a letter or digit and has no quote, comma or semicolon.
_PLAIN_CELL = rf"(?:[0-9A-Za-z][ !#-+\--:<-~]*+|{_NEGATIVE_NUMBER.pattern})?+"


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Open the file with `newline=""`, and as `utf-8-sig` if Excel is to read it."""
    writer = csv.writer(file)
    writer.writerow(map(_escape_formula, header))
    writer.writerows(map(_escape_formula, row) for row in rows)


def encode_csv(header: Sequence[str], pages: Iterable[Sequence[Sequence[str]]]) -> Iterator[str]:
    """Yield the text that `write_csv` would write, one chunk for `header` and for each page.

    A month of entries has millions of cells, so one match for each row finds the plain ones.
    """
    is_plain = re.compile(",".join([_PLAIN_CELL] * len(header))).fullmatch
    yield _encode_row(header) + "\r\n"
    for rows in filter(None, pages):
        lines = [
            line if is_plain(line := ",".join(row)) and line else _encode_row(row) for row in rows
        ]
        yield "\r\n".join(lines) + "\r\n"


def _encode_row(row: Sequence[object]) -> str:
    buffer = io.StringIO(newline="")
    csv.writer(buffer).writerow(map(_escape_formula, row))
    return buffer.getvalue().removesuffix("\r\n")


def _escape_formula(cell: object) -> str:
    text = "" if cell is None else str(cell)
    plain = not text or (text[0].isalnum() and text.isprintable() and ";" not in text)
    return text if plain or _NEGATIVE_NUMBER.fullmatch(text) else _FORMULA_START.sub(r"\1'", text)
