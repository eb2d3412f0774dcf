"""Separates the entries of a deny list from its notes, in plain text, CSV and JSON.

Text is a note only in a record whose address column or field holds an address. Everything else
is scanned, so an unknown layout lists too much rather than too little.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice, takewhile
from typing import TextIO

from adapters.aml.deny_list_scanning import scan_text

# A first cell such as "#12" or "#N/A" begins a row, not a comment.
_COMMENT = re.compile(r"""[\s"'\ufeff]*(#(?![^\s,;|]{1,20}[,;|\t])|//)""")
_NOTE_TITLE = re.compile(
    r"comment|note|descr|reason|remark|label|коммент|примеч|описан|причин", re.I
)
_ADDRESS_TITLE = re.compile(r"addr|adres|wallet|account|адрес|кошел", re.I)
# Addresses with no words around them are entries in any column but a note's.
_ADDRESS_WORD = re.compile(r"[\w:+/=-]{46,}")
_WORD = re.compile(r"[^\W\d_]")
_KEY_VALUE_LINE = re.compile(r"[\s-]*(\w{1,30}) *[:=] ")
_JSON_START = re.compile(r'[\s\ufeff]*(\{|\[\s*([\[{"]|$))')
_JSON_TOKEN = re.compile(
    r"""(?:"(?P<key>[^"\\\n]*)"\s*:\s*)?"(?P<string>(?:[^"\\\n]+|\\.)*+)"?
      | (?P<brace>[{}]) | (?P<other>(?:\#|//).*|[^"{}\s,:\[\]][^"{}\n]*)""",
    re.VERBOSE,
)
_CHUNK_LENGTH = 2**20


def iter_entries(file: TextIO) -> Iterator[bytes]:
    """Yield the packed account of each entry in `file`, which is streamed."""
    head = file.read(2**16)
    file.seek(0)
    lines = [line for line in head.splitlines() if line.strip() and not _COMMENT.match(line)]
    preamble = list(takewhile(lambda line: not _ADDRESS_WORD.search(line), lines))
    if any(map(_JSON_START.match, lines[: len(preamble) + 1])):
        accounts = _iter_json_entries(file)
    elif header := _find_header(preamble):
        accounts = _iter_csv_entries(_iter_lines(file), *header)
    else:
        accounts = _iter_plain_entries(_iter_lines(file))
    first = list(islice(accounts, 1))
    # An editor empties a file before it writes it, and a wrong file must not pass for a clean list.
    if not first and (lines or not head.strip()):
        raise ValueError("it holds no TON address; a list meant to be empty has only # comments")
    return chain(first, accounts)


def _iter_lines(file: TextIO) -> Iterator[str]:
    """Yield the lines of `file`, with comments blanked so that line numbers stay right."""
    for line in file:
        _require_text(line)
        yield "\n" if _COMMENT.match(line) else line


def _require_text(text: str) -> None:
    if "\0" in text:
        raise ValueError("it is not text; save it as CSV or plain text")


@lru_cache(maxsize=256)
def _is_address_title(title: str) -> bool:
    return len(title) <= 30 and bool(_ADDRESS_TITLE.search(title)) and not _NOTE_TITLE.search(title)


def _is_note(title: str, text: str) -> bool:
    return not _is_address_title(title) and bool(
        _NOTE_TITLE.search(title) or _WORD.search(_ADDRESS_WORD.sub("", text.replace("\\n", " ")))
    )


def _iter_plain_entries(lines: Iterator[str]) -> Iterator[bytes]:
    """Scan every line, except `note: ...` in a record that has `address: ...`, as in YAML."""
    has_address_field = False
    for line_number, line in enumerate(lines, start=1):
        pair = _KEY_VALUE_LINE.match(line) if " " in line else None
        if pair and has_address_field and _NOTE_TITLE.search(pair[1]):
            continue
        accounts = scan_text(line, line_number)
        has_address_field = bool(pair and (_is_address_title(pair[1]) or has_address_field))
        yield from accounts


def _find_header(lines: list[str]) -> tuple[str, list[str]] | None:
    """Return the separator and titles of the last header in `lines`."""
    header = None
    for line in lines:
        separator = max(",;\t|", key=line.count)
        titles = [title.strip() for title in next(csv.reader([line], delimiter=separator))]
        if len(titles) > 1 and any(map(_is_address_title, titles)):
            header = separator, titles
    return header


def _iter_csv_entries(lines: Iterator[str], separator: str, titles: list[str]) -> Iterator[bytes]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    address_indexes = [index for index, title in enumerate(titles) if _is_address_title(title)]
    for cells in reader:
        entry = " ".join([cells[index] for index in address_indexes if index < len(cells)])
        if not (accounts := scan_text(entry, reader.line_num)):
            yield from scan_text(separator.join(cells), reader.line_num)
            continue
        yield from accounts
        for index, cell in enumerate(cells):
            if len(cell) < 46 or index in address_indexes:
                continue
            if not _is_note(titles[index] if index < len(titles) else "", cell):
                yield from scan_text(cell, reader.line_num, beside_address=True)
                continue
            # An unclosed quote merges the rows below it into this note.
            for line in cell.split("\n")[1:]:
                if any(_ADDRESS_WORD.match(part.strip(' "')) for part in line.split(separator)):
                    yield from scan_text(line, reader.line_num)


@dataclass(slots=True)
class _JsonObject:
    has_entry: bool = False
    notes: list[tuple[str, int]] = field(default_factory=list)
    """Texts and line numbers, which are scanned if the object turns out to have no entry."""


def _iter_json_entries(file: TextIO) -> Iterator[bytes]:
    """Scan JSON or JSON Lines by token, because `json.load` would hold the whole file."""
    objects = [_JsonObject()]
    for token, line_number in _iter_json_tokens(file):
        key, text, brace, other = token.groups()
        if brace == "{":
            objects.append(_JsonObject())
        elif brace and len(objects) > 1:
            closed = objects.pop()
            for note in [] if closed.has_entry or objects[-1].has_entry else closed.notes:
                yield from scan_text(*note)
        elif other and not _COMMENT.match(other):
            yield from scan_text(other, line_number)
        elif text is not None:
            text = text.replace("\\/", "/")
            if key and len(key) > 30 and (accounts := scan_text(key, line_number)):
                yield from accounts  # An object that maps addresses to notes.
                yield from [] if _is_note("", text) else scan_text(text, line_number)
            elif key and _is_note(key, text):
                objects[-1].notes.append((text, line_number))
            else:
                is_entry = bool(key and _is_address_title(key))
                accounts = scan_text(text, line_number, beside_address=bool(key) and not is_entry)
                objects[-1].has_entry |= is_entry and bool(accounts)
                yield from accounts
    for unclosed in objects:
        for note in unclosed.notes:
            yield from scan_text(*note)


def _iter_json_tokens(file: TextIO) -> Iterator[tuple[re.Match[str], int]]:
    """Yield each token of `file` with its line number, however long the lines are."""
    text, line_number = "", 1
    while True:
        chunk = file.read(_CHUNK_LENGTH)
        _require_text(chunk)
        text, position = text + chunk, 0
        # A token near the end of the text may continue in the next chunk.
        limit = len(text) - 1000 if chunk else len(text)
        for token in _JSON_TOKEN.finditer(text):
            if (end := token.end()) > limit:
                break
            line_number += text.count("\n", position, end)
            position = end
            yield token, line_number
        if not chunk:
            return
        text = text[position:]
