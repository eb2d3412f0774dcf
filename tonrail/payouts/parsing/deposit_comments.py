"""A table of existing deposit comments, for `tonrail import-comments`."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from tonrail.payouts.parsing import titles
from tonrail.payouts.parsing.reading import Options, Problem, read_table
from tonrail.payouts.parsing.tables import MAX_HEADER_ROW, Line, Table, UnreadableFile
from tonrail.payouts.parsing.texts import read_text
from workflows.deposits.comments import CommentIndex, OwnedComment, parse_owned_comment
from workflows.errors import InvalidRequest, Refusal

_FIELDS = ("account", "customer", "comment")
# What a number format makes of a numeric id: 1042.00, 1,042 or 1 042.
_FORMATTED_NUMBER = re.compile(r"[0-9]+[.,]0+|[0-9]{1,3}([.,' ’][0-9]{3})+([.,]0+)?")


@dataclass(slots=True)
class CommentFile:
    ignored_columns: list[str]
    comments: dict[int, OwnedComment] = field(default_factory=dict)
    """By row number."""
    problems: list[Problem] = field(default_factory=list)


def read_comment_file(path: Path, options: Options) -> CommentFile:
    """Parse the file at `path` into comments, and a problem for each invalid or colliding row."""
    table = read_table(path, options)
    if not table.lines:
        raise UnreadableFile("the file is empty")
    header, columns = _find_header(table, options.account)
    ignored_titles = [
        str(title)
        for index, title in enumerate(header.cells)
        if title != "" and index not in columns.values()
    ]
    for title in ignored_titles:
        if "customer" not in columns and titles.resembles_field(title, "customer"):
            raise UnreadableFile(
                f"the column {title!r} may be the customer; title it 'customer', or delete it"
            )
    parsed, known = CommentFile(ignored_titles), CommentIndex()
    for line in table.lines:
        if line.cells == header.cells or (line.number < header.number and _is_caption(line)):
            continue
        try:
            _check_shape(line, header, table.separator)
            comment = _parse_line(line, columns, options.account, table.guessed_code_page)
            known.add_comment(comment)
            parsed.comments[line.number] = comment
        except Refusal as refusal:
            parsed.problems.append(Problem(line.number, refusal.field, refusal.cause))
    if not parsed.comments and not parsed.problems:
        raise UnreadableFile("the file has a header but no comments")
    return parsed


def _find_header(table: Table, account: str | None) -> tuple[Line, dict[str, int]]:
    """Return the header of `table`, and the column index of each field that it names."""
    for line in table.lines[:MAX_HEADER_ROW]:
        names = [titles.get_field(cell, {}) for cell in line.cells]
        if "comment" in names and ("account" in names or "customer" in names):
            if repeated := [name for name in _FIELDS if names.count(name) > 1]:
                raise UnreadableFile(f"row {line.number} has two titles for the {repeated[0]}")
            if "account" not in names and not account:
                raise UnreadableFile("the file has no account column; give one, or --account")
            return line, {name: names.index(name) for name in _FIELDS if name in names}
    raise UnreadableFile(
        "the file has no header; add a row with the titles account, comment and, "
        "for a pooled account, customer"
    )


def _is_caption(line: Line) -> bool:
    return len(line.cells) - line.cells.count("") == 1


def _check_shape(line: Line, header: Line, separator: str | None) -> None:
    if line.number < header.number:
        raise InvalidRequest("is above the header; move or delete it")
    if line.hidden:
        raise InvalidRequest("is hidden or filtered out; show it to import it, or delete it")
    for index, cell in enumerate(line.cells):
        if cell != "" and index >= len(header.cells):
            raise InvalidRequest(
                f"has a cell with no title above it: {str(cell)[:40]!r}; add a title, "
                "or put text that holds the separator in quotes"
            )
        if separator and separator in str(cell).partition("\n")[2]:
            raise InvalidRequest('may open a quote (") that runs on over the rows below it')


def _parse_line(
    line: Line, columns: dict[str, int], account: str | None, guessed_code_page: str | None
) -> OwnedComment:
    fields = {"account": account} if account else {}
    for name, column in columns.items():
        try:
            text = read_text(line.get_cell(column), guessed_code_page)
        except ValueError as error:
            raise InvalidRequest(str(error), field=name) from None
        if _FORMATTED_NUMBER.fullmatch(text):
            cause = f"{text!r} looks like a formatted number; save the column as text"
            raise InvalidRequest(cause, field=name)
        if text and fields.setdefault(name, text) != text:
            raise InvalidRequest(f"is given as both {text!r} and {account!r}", field=name)
    for name in ("account", "comment"):
        if name not in fields:
            raise InvalidRequest("is empty", field=name)
    return parse_owned_comment(fields)
