"""From a file on disk to the requests that its rows ask for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Context, Decimal
from pathlib import Path
from typing import Any, NamedTuple

from tonrail.payouts.parsing.amounts import AmountParser, is_number, split_unit
from tonrail.payouts.parsing.columns import Layout, find_layout
from tonrail.payouts.parsing.csv_files import read_csv
from tonrail.payouts.parsing.currencies import index_currency_codes, resolve_currency
from tonrail.payouts.parsing.tables import (
    MAX_FILE_BYTES,
    Line,
    Table,
    UnreadableFile,
    has_address,
    is_address,
)
from tonrail.payouts.parsing.texts import read_flag, read_text
from tonrail.payouts.parsing.workbooks import read_workbook
from workflows.errors import InvalidRequest
from workflows.ledger.postings import TREASURY
from workflows.money import Currency

_TOTAL = re.compile(r"((grand |sub ?)?totals?|sum|итого?|всего)( [\w ]{1,20})?:?", re.I)
_EXACT = Context(prec=250)


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """What the user says about a file, beyond what it says itself."""

    account: str | None = None
    currency: str | None = None
    tier: str | None = None
    opening_balances: bool = False
    decimal_mark: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)


class Row(NamedTuple):
    number: int
    request: dict[str, Any]
    extra_cells: tuple[str, ...]
    """One for each of `PayoutFile.extra_titles`."""


class Problem(NamedTuple):
    row: int
    field: str | None
    cause: str


@dataclass(slots=True)
class PayoutFile:
    kind: str
    source: str
    columns: dict[str, str]
    """The title from which each field was read."""
    ignored_columns: list[str]
    extra_titles: list[str]
    """Of the ignored columns, for the result file."""
    rows: list[Row] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    skipped_rows: list[int] = field(default_factory=list)
    """Titles, remarks, totals and opening balances of zero."""


def read_payout(path: Path, currencies: Iterable[Currency], options: Options) -> PayoutFile:
    """Parse the file at `path` into requests, and a problem for each invalid row."""
    table, codes = read_table(path, options), index_currency_codes(currencies)
    layout = find_layout(table, codes, options.columns, credits=options.opening_balances)
    payout = _RowParser(table, layout, codes, options).parse_rows()
    if not payout.rows and not payout.problems:
        raise UnreadableFile("the file has a header but no payments")
    return payout


def read_table(path: Path, options: Options) -> Table:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UnreadableFile(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise UnreadableFile("the file is larger than 64 MB; split it")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise UnreadableFile("the file is an old .xls or has a password; save it as xlsx or CSV")
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(data, options.sheet)
    return read_csv(data, options.encoding)


class _RowParser:
    def __init__(
        self, table: Table, layout: Layout, currency_codes: Mapping[str, str], options: Options
    ) -> None:
        self.table, self.layout, self.columns = table, layout, layout.columns
        self.currency_codes, self.skips_zero = currency_codes, options.opening_balances
        self.account = options.account or (TREASURY if options.opening_balances else None)
        if "account" not in self.columns and not self.account:
            raise UnreadableFile("the file has no account column; say who pays with --account")
        self.common_fields = {} if options.tier is None else {"tier": options.tier}
        self.file_currencies = (*layout.title_currencies, options.currency)
        self.recipient = "to_account" if "to_account" in self.columns else "address"
        cells = [split_unit(line.get_cell(self.columns["amount"]))[0] for line in table.lines]
        self.amounts = AmountParser(cells, options.decimal_mark)
        self.min_cell_count = min(
            len(line.cells)
            for line, cell in zip(table.lines, cells, strict=True)
            if cell != "" or line is layout.header
        )
        self.sums: dict[str, Decimal] = defaultdict(Decimal)
        self.sums_at_last_total: dict[str, Decimal] = {}

    def parse_rows(self) -> PayoutFile:
        layout, lines = self.layout, self.table.lines
        extra = [i for i in layout.ignored if any(line.get_cell(i) != "" for line in lines)]
        payout = PayoutFile(
            kind="withdrawal" if self.recipient == "address" else "transfer",
            source=self.table.source,
            columns={
                name: layout.describe_column(index)
                for name, index in sorted(self.columns.items(), key=lambda item: item[1])
            },
            ignored_columns=[layout.describe_column(index) for index in extra],
            extra_titles=[layout.get_title(index) or f"column {index + 1}" for index in extra],
        )
        for line in lines:
            if line is layout.header:
                continue
            try:
                if self._is_payment(line, payout) and (request := self._build_request(line)):
                    extra_cells = tuple(str(line.get_cell(index)) for index in extra)
                    payout.rows.append(Row(line.number, request, extra_cells))
                else:
                    payout.skipped_rows.append(line.number)
            except InvalidRequest as refusal:
                payout.problems.append(Problem(line.number, refusal.field, refusal.cause))
        return payout

    def _is_payment(self, line: Line, payout: PayoutFile) -> bool:
        """Return False for a title, a repeated header, a remark or a correct total."""
        header = self.layout.header
        recipient = str(line.get_cell(self.columns[self.recipient]))
        amount = line.get_cell(self.columns["amount"])
        addressed = has_address(line)
        totalled = not addressed and _is_total(line, recipient, self.recipient)
        if header and line.number < header.number:
            named = addressed if self.recipient == "address" else recipient and not totalled
            if named and is_number(amount):
                raise InvalidRequest("looks like a payment, but is above the header")
            return False
        if header and all(line.get_cell(i) == header.get_cell(i) for i in self.columns.values()):
            return False
        if amount == "":
            lone_account = self.recipient == "to_account" and re.fullmatch(r"[^#\s]+", recipient)
            texts = [cell for cell in line.cells if cell != "" and isinstance(cell, str)]
            remark = len(texts) <= 1 and not lone_account
            return addressed or not (remark or totalled or recipient == "")
        if totalled:
            if not payout.problems and not self._matches_row_sum(line):
                raise InvalidRequest("is a total, but not of the rows above it", field="amount")
            return False
        unlabelled_total = recipient == "" and not addressed and line is self.table.lines[-1]
        return not (unlabelled_total and len(payout.rows) > 1 and self._matches_row_sum(line))

    def _matches_row_sum(self, line: Line) -> bool:
        """Return whether the amount of `line` is a total or subtotal of the rows above."""
        earlier, self.sums_at_last_total = self.sums_at_last_total, dict(self.sums)
        since = {
            code: _EXACT.subtract(sum_, earlier.get(code, 0)) for code, sum_ in self.sums.items()
        }
        try:
            stated = Decimal(
                self.amounts.parse(split_unit(line.get_cell(self.columns["amount"]))[0])
            )
        except ValueError:
            return False
        totals = [
            *self.sums.values(),
            *since.values(),
            sum(self.sums.values()),
            sum(since.values()),
        ]
        # A spreadsheet's own sum is a float, and is often shown to two places.
        return any(abs(stated - total) <= Decimal("0.005") for total in totals)

    def _build_request(self, line: Line) -> dict[str, Any] | None:
        """Return the request for `line`, or None for an opening balance of zero."""
        self._check_shape(line)
        request: dict[str, Any] = dict(self.common_fields)
        unit = None
        for name, column in self.columns.items():
            cell = line.get_cell(column)
            try:
                if name == "amount":
                    cell, unit = split_unit(cell)
                    request[name] = self.amounts.parse(cell)
                elif name == "fee_included":
                    request[name] = read_flag(cell)
                elif text := read_text(cell, self.table.guessed_code_page):
                    request[name] = text
            except ValueError as error:
                raise InvalidRequest(str(error), field=name) from None
        if self.skips_zero and not Decimal(request["amount"]):
            return None
        if self.recipient not in request:
            raise InvalidRequest("is empty", field=self.recipient)
        request["currency"] = self._get_currency(request.get("currency"), unit)
        request["account"] = _require_single_value("account", request.get("account"), self.account)
        code = request["currency"]
        self.sums[code] = _EXACT.add(self.sums[code], Decimal(request["amount"]))
        return request

    def _get_currency(self, cell: str | None, unit: str | None) -> str:
        """Return the code on which `cell`, `unit`, the amount's title and --currency agree."""
        names = filter(None, (cell, unit, *self.file_currencies))
        codes = [resolve_currency(name, self.currency_codes) for name in names]
        if codes and is_address(codes[0]):
            cause = f"{codes[0]} is not the master address of a configured jetton"
            raise InvalidRequest(cause, field="currency")
        return _require_single_value("currency", *codes)

    def _check_shape(self, line: Line) -> None:
        if line.hidden:
            raise InvalidRequest("is hidden or filtered out; show it to pay it, or delete it")
        amount = self.columns["amount"]
        if self.table.separator == ",":
            pair = f"{line.get_cell(amount)},{line.get_cell(amount + 1)}"
            wider = len(line.cells) > self.min_cell_count
            if re.fullmatch(r"[0-9]{1,3},000|0,[0-9]+", pair) or (
                wider and re.fullmatch(r"[0-9]+,[0-9]{1,3}(\.[0-9]+)?", pair)
            ):
                raise InvalidRequest(
                    f"{pair!r} could be one amount or two cells; put an amount that has a comma "
                    "in quotes, or give every row the same number of cells",
                    field="amount",
                )
        for cell in line.cells[len(self.columns) + len(self.layout.ignored) :]:
            if cell != "":
                raise InvalidRequest(
                    f"has a cell with no title above it: {str(cell)[:40]!r}; add a title, "
                    "or put text that holds the separator in quotes"
                )


def _is_total(line: Line, recipient: str, recipient_field: str) -> bool:
    if recipient_field == "to_account" and recipient:
        return bool(_TOTAL.fullmatch(recipient))
    return any(isinstance(cell, str) and _TOTAL.fullmatch(cell) for cell in line.cells)


def _require_single_value(name: str, *sources: str | None) -> str:
    named = list(dict.fromkeys(filter(None, sources)))
    if not named:
        raise InvalidRequest(f"is not given; fill in its column, or give --{name}", field=name)
    if len(named) > 1:
        raise InvalidRequest(f"is given as both {named[0]!r} and {named[1]!r}", field=name)
    return named[0]
