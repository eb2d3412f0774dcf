"""Finds the header, and which column holds each field.

`--column` decides first, then titles, then cells. A column that could change a payment is either
used or refused with the `--column` that decides it.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from tonrail.payouts.parsing import titles
from tonrail.payouts.parsing.amounts import is_number
from tonrail.payouts.parsing.currencies import resolve_currency
from tonrail.payouts.parsing.tables import (
    MAX_HEADER_ROW,
    Line,
    Table,
    UnreadableFile,
    has_address,
    is_address,
)

IGNORE = "ignore"

_FLAG = re.compile(r"yes|no|true|false|да|нет|истина|ложь", re.I)
_TICKER = re.compile(r"[A-Z]{3,5}")
# An exchange's memo is one token with several digits.
_MEMO = re.compile(r"(?=(\D*\d){4})[\w-]+")
_NOT_A_COMMENT = re.compile(
    r"""\d{1,4}([./-])\d\d?\1\d{1,4}([ T][\d:.+Z -]+)?     # a date
      | [-+$€£₽]?[\d ,.]*[.,]\d+\ ?[$€£₽]? | [\d.,]+\ ?%   # a fraction or a percentage
      | \S*@\S+ | https?://\S+""",
    re.VERBOSE,
)


@dataclass(slots=True)
class Layout:
    header: Line | None
    columns: dict[str, int] = field(default_factory=dict)
    ignored: list[int] = field(default_factory=list)
    title_currencies: list[str] = field(default_factory=list)
    """From a title such as `Amount (USDT)`."""

    def get_title(self, index: int) -> str:
        return str(self.header.get_cell(index)) if self.header else ""

    def describe_column(self, index: int) -> str:
        return repr(title) if (title := self.get_title(index)) else f"column {index + 1}"


def score_header(line: Line) -> int:
    """Return how many fields the cells of `line` name, or 0 if fewer than two."""
    field_count = len({titles.get_field(cell, {}) for cell in line.cells} - {None})
    return field_count if field_count > 1 else 0


def find_layout(
    table: Table, currency_codes: Mapping[str, str], choices: Mapping[str, str], *, credits: bool
) -> Layout:
    """Return the layout of `table`, in which `account` is the recipient if `credits` is set.

    `choices` maps a column's title or number to its field, as `--column` does.
    """
    if not table.lines:
        raise UnreadableFile("the file is empty")
    header = _find_header(table.lines[:MAX_HEADER_ROW], currency_codes, choices)
    if header and {"operationid", "status"} <= set(map(titles.normalize_title, header.cells)):
        raise UnreadableFile("this is a result file; correct and run the payout file instead")
    return _ColumnMatcher(table, header, currency_codes, choices).match_columns(credits)


def _find_header(
    lines: list[Line], currency_codes: Mapping[str, str], choices: Mapping[str, str]
) -> Line | None:
    """Return the line that is most like a header, or None if the first line is a payment."""
    chosen = {titles.normalize_title(title): name for title, name in choices.items()}
    amount_numbers = [key for key, name in choices.items() if name == "amount" and key.isdecimal()]

    def is_payment(line: Line) -> bool:
        if amount_numbers:
            return is_number(line.get_cell(int(amount_numbers[0]) - 1))
        return has_address(line) and any(map(is_number, line.cells))

    def score_line(line: Line) -> tuple[bool, bool, int, int]:
        cells = [cell for cell in line.cells if cell != ""]
        names = {
            chosen.get(titles.normalize_title(cell)) or titles.get_field(cell, currency_codes)
            for cell in cells
        } - {None}
        is_complete = "amount" in names and bool(names & {"address", "to_account"})
        return (
            is_complete,
            len(cells) > 1 and not any(map(is_number, cells)),
            len(names),
            len(cells),
        )

    first_payment = next((i for i, line in enumerate(lines) if is_payment(line)), len(lines))
    candidates = [
        line
        for index, line in enumerate(lines)
        if index < first_payment or (not has_address(line) and score_line(line)[0])
    ]
    return max(candidates, key=score_line, default=None)


class _ColumnMatcher:
    def __init__(
        self,
        table: Table,
        header: Line | None,
        currency_codes: Mapping[str, str],
        choices: Mapping[str, str],
    ) -> None:
        self.layout, self.currency_codes = Layout(header), currency_codes
        self.columns = self.layout.columns
        self.lines = [line for line in table.lines if not header or line.number > header.number]
        self.width = max(len(line.cells) for line in table.lines)
        self.choices = {self._find_index(key): name for key, name in choices.items()}
        if header and table.separator:  # A CSV cell beyond the header is an error in its row.
            self.width = max(len(header.cells), max(self.choices, default=0) + 1)
        self.titled_fields = {
            index: titles.get_field(self.layout.get_title(index), currency_codes)
            for index in range(self.width)
        }

    def match_columns(self, credits: bool) -> Layout:
        for name in titles.FIELDS:
            self._assign(name, [index for index, chosen in self.choices.items() if chosen == name])
        for name in titles.FIELDS:
            if name != "address" and name not in self.columns:
                self._assign(name, self._list_titled(name))
        if credits and "to_account" not in self.columns and "account" in self.columns:
            self.columns["to_account"] = self.columns.pop("account")
        self._match_recipient(credits)
        self._match_amount()
        self._match_currency()
        if "address" in self.columns:
            self._match_comment()
        self.layout.ignored = [i for i in range(self.width) if i not in self.columns.values()]
        return self.layout

    def _match_recipient(self, credits: bool) -> None:
        """The address column is the one that holds addresses, whatever its title."""
        if credits or "to_account" in self.columns:
            if "address" in self.columns or self._list_titled("address"):
                raise UnreadableFile(
                    "the file names both accounts to credit and addresses to pay; "
                    'leave one out with --column "TITLE=ignore"'
                )
            for name in ("comment", "fee_included"):
                self.columns.pop(name, None)
        elif "address" not in self.columns:
            titled = self._list_titled("address")
            by_cells = [i for i in self._list_unassigned() if self._has_recipients(i)]
            self._assign("address", sorted({*titled, *by_cells}))
            for index in set(by_cells) - set(titled):
                title = self.layout.get_title(index)
                if titles.mentions_sender(title) or titles.resembles_field(title, "currency"):
                    self._refuse_column(index, "address")
        name = "to_account" if credits or "to_account" in self.columns else "address"
        index = self._require(name)
        title, min_length = self.layout.get_title(index), 40 if name == "address" else 1
        # From here on, titles, remarks and totals say nothing about a column.
        self.lines = [
            line
            for line in self.lines
            if len(cell := str(line.get_cell(index))) >= min_length and cell != title
        ]

    def _match_amount(self) -> None:
        """Only a file with no header has its amount column identified by its cells."""
        if "amount" not in self.columns and self.layout.header is None:
            numeric = [
                index for index in self._list_unassigned() if self._has_leading_number(index)
            ]
            self._assign("amount", numeric[:1] if self._is_tonkeeper_layout() else numeric)
        # With no amount column, a title such as `Amount (USD)` explains why there is none.
        for index in [self.columns["amount"]] if "amount" in self.columns else range(self.width):
            title = self.layout.get_title(index)
            is_amount = "amount" in self.columns or titles.mentions_amount(title)
            if is_amount and (unit := titles.find_foreign_unit(title, self.currency_codes)):
                raise UnreadableFile(
                    f"column {title!r} is in {unit}, which is not a configured currency; "
                    "give amounts in the currency to pay, under the title 'amount'"
                )
        words = titles.split_words(self.layout.get_title(self._require("amount")))
        self.layout.title_currencies = [
            code for word in words if (code := self.currency_codes.get(word.upper()))
        ]

    def _match_currency(self) -> None:
        """A column with a configured currency in any cell is the currency, or repeats it."""
        is_chosen = "currency" in self.choices.values()
        for index in [] if is_chosen else self._list_unassigned():
            title, values = self.layout.get_title(index), self._list_currencies(index)
            distinct = set(values) - {""}
            if not distinct or (titles.mentions_network(title) and distinct == {"TON"}):
                continue
            known = distinct & set(self.currency_codes.values())
            if known and "currency" in self.columns:
                if values != self._list_currencies(self.columns["currency"]):
                    self._assign("currency", [self.columns["currency"], index])
                self.choices[index] = IGNORE
            elif known:
                # Among names, Ton may be a name. A fee may be in another currency.
                if titles.mentions_fee(title) or (
                    titles.is_descriptive(title) and known != distinct
                ):
                    self._refuse_column(index, "currency")
                self.columns["currency"] = index
        for index in [] if "currency" in self.columns else self._list_unassigned():
            title, cells = self.layout.get_title(index), self._collect_texts(index)
            has_tickers = all(_TICKER.fullmatch(cell) or is_address(cell) for cell in cells)
            if cells and (
                (titles.resembles_field(title, "currency") and not titles.mentions_amount(title))
                or any(map(titles.FOREIGN_UNIT.fullmatch, cells))
                or (has_tickers and not titles.is_descriptive(title))
            ):
                self._refuse_column(index, "currency")

    def _match_comment(self) -> None:
        """A column is ignored only if its title or its cells show that it is no comment."""
        if self._is_tonkeeper_layout() and 3 in self._list_unassigned():
            self.columns.setdefault("comment", 3)
        has_comments = "comment" in self.columns and self._collect_texts(self.columns["comment"])
        for index in self._list_unassigned():
            title, cells = self.layout.get_title(index), self._collect_texts(index)
            if not cells:
                continue
            has_flags = all(map(_FLAG.fullmatch, cells))
            if "fee_included" not in self.columns and (
                titles.resembles_field(title, "fee_included")
                or (has_flags and (titles.mentions_fee(title) or not titles.is_descriptive(title)))
            ):
                self._refuse_column(index, "fee_included")
            if self.layout.header is None:
                # With no title, even a fraction may be part of the amount or of the comment.
                self._refuse_column(index, "comment")
            if "comment" in self.choices.values():
                continue
            if titles.resembles_field(title, "comment"):
                self._refuse_column(index, "comment")
            if titles.is_descriptive(title) or titles.mentions_amount(title):
                continue
            texts = [cell for cell in cells if not _NOT_A_COMMENT.fullmatch(cell)]
            if any(map(_MEMO.fullmatch, texts)) if has_comments else texts:
                self._refuse_column(index, "comment")

    def _is_tonkeeper_layout(self) -> bool:
        """Return whether the columns are address, amount, asset and comment, with no header."""
        if self.layout.header or self.columns.get("address") != 0:
            return False
        has_assets = set(self._list_currencies(2)) & set(self.currency_codes.values())
        return self._has_leading_number(1) and bool(has_assets)

    def _has_leading_number(self, index: int) -> bool:
        return any(is_number(line.get_cell(index)) for line in self.lines[:1])

    def _has_recipients(self, index: int) -> bool:
        """Return whether column `index` is at least half addresses, other than jetton masters."""
        lines = filter(has_address, self.lines[:200])
        cells = [cell for line in lines if (cell := str(line.get_cell(index)))]
        codes = self.currency_codes
        recipient_count = sum(
            is_address(cell) and resolve_currency(cell, codes) not in codes.values()
            for cell in cells
        )
        return recipient_count > 0 and recipient_count * 2 >= len(cells)

    def _list_currencies(self, index: int) -> list[str]:
        cells = [str(line.get_cell(index)) for line in self.lines]
        codes = {cell: resolve_currency(cell, self.currency_codes) for cell in set(cells)}
        return [codes[cell] for cell in cells]

    def _collect_texts(self, index: int) -> set[str]:
        return {str(line.get_cell(index)) for line in self.lines} - {""}

    def _list_unassigned(self) -> list[int]:
        assigned = {*self.choices, *self.columns.values()}
        return [index for index in range(self.width) if index not in assigned]

    def _list_titled(self, name: str) -> list[int]:
        return [index for index in self._list_unassigned() if self.titled_fields[index] == name]

    def _find_index(self, key: str) -> int:
        """Return the index of the column whose title or number is `key`."""
        header = self.layout.header
        indexes = [
            index
            for index, title in enumerate(header.cells if header else [])
            if title == key or titles.normalize_title(title) == titles.normalize_title(key) != ""
        ]
        if len(indexes) > 1:
            numbers = " and ".join(str(index + 1) for index in indexes)
            raise UnreadableFile(f"--column {key!r} matches columns {numbers}; give the number")
        if indexes:
            return indexes[0]
        if key.isdecimal() and 1 <= int(key) <= self.width:
            return int(key) - 1
        raise UnreadableFile(
            f"--column names {key!r}, which is neither a title in the header "
            f"nor a column number from 1 to {self.width}"
        )

    def _assign(self, name: str, indexes: Collection[int]) -> None:
        if len(indexes) > 1:
            first, second, *_ = indexes
            raise UnreadableFile(
                f"{self.layout.describe_column(first)} and {self.layout.describe_column(second)} "
                f"could both be the {name}; choose with {self._format_option(first, name)} "
                f"or {self._format_option(second, name)}"
            )
        self.columns.update((name, index) for index in indexes)

    def _require(self, name: str) -> int:
        if name not in self.columns:
            header = self.layout.header
            found = ", ".join(repr(str(cell)[:40]) for cell in header.cells[:20]) if header else ""
            raise UnreadableFile(
                f"no column is the {name}"
                + (f" (row {header.number} has the titles {found})" if header else "")
                + f'; name it with --column "TITLE={name}" or --column NUMBER={name}'
            )
        return self.columns[name]

    def _refuse_column(self, index: int, name: str) -> None:
        raise UnreadableFile(
            f"{self.layout.describe_column(index)} may be the {name}; use it with "
            f"{self._format_option(index, name)}, or give {self._format_option(index, IGNORE)}"
        )

    def _format_option(self, index: int, name: str) -> str:
        title = self.layout.get_title(index)
        is_unique = [*map(self.layout.get_title, range(self.width))].count(title) == 1
        is_shell_safe = re.fullmatch(r"[\w ()/.,-]+", title)
        return f'--column "{title if is_unique and is_shell_safe else index + 1}={name}"'
