"""Each report as CSV text, for the API's exports and the console's downloads."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from json import dumps

from tonrail.formatting.csv_export import encode_csv
from worker.services.audit_trail import AuditRecord
from worker.services.reports import FeeReport, LiabilityReport
from worker.services.statements import StatementLine
from workflows.operations.models import Operation

_STATEMENT_COLUMNS = (
    *("entry", "time_utc", "reference", "kind", "key", "customer"),
    *("movement", "currency", "amount", "fee", "balance"),
)
_OPERATION_FIELDS = (
    *("id", "kind", "key", "status", "reason", "account", "customer", "currency", "amount", "fee"),
    *("received", "received_currency", "transaction_hash", "submitted_by"),
)
_REQUEST_FIELDS = ("address", "to_account", "comment")
_FEE_FIELDS = ("day", "currency", "fees", "network_costs", "losses", "net")


def encode_statements(
    statements: Iterable[tuple[str, str, Iterable[Sequence[StatementLine]]]],
) -> Iterator[str]:
    """Encode each currency's lines, between a row for its opening and its closing balance."""

    def iterate_pages() -> Iterator[list[Sequence[str]]]:
        for code, balance, pages in statements:
            yield [_format_cells(*[None] * 6, "opening_balance", code, None, None, balance)]
            for lines in pages:
                yield [
                    _format_cells(
                        *(line.id, line.at, line.reference, line.kind, line.key, line.customer),
                        *(line.movement, code, line.amount, line.fee, line.balance),
                    )
                    for line in lines
                ]
                balance = lines[-1].balance
            yield [_format_cells(*[None] * 6, "closing_balance", code, None, None, balance)]

    return encode_csv(_STATEMENT_COLUMNS, iterate_pages())


def encode_operations(pages: Iterable[Sequence[Operation]]) -> Iterator[str]:
    def build_row(operation: Operation) -> Sequence[str]:
        return _format_cells(
            operation.created_at,
            operation.finished_at,
            *(getattr(operation, name) for name in _OPERATION_FIELDS),
            *map(operation.request.get, _REQUEST_FIELDS),
            operation.metadata or None,
        )

    header = ("created_utc", "finished_utc", *_OPERATION_FIELDS, *_REQUEST_FIELDS, "metadata")
    return encode_csv(header, (list(map(build_row, page)) for page in pages))


def encode_audit_records(pages: Iterable[Sequence[AuditRecord]]) -> Iterator[str]:
    def build_row(record: AuditRecord) -> Sequence[str]:
        return _format_cells(
            record.id, record.at, record.actor, record.action, record.subject, record.details
        )

    header = ("record", "time_utc", "actor", "action", "subject", "details")
    return encode_csv(header, (list(map(build_row, page)) for page in pages))


def encode_liabilities(report: LiabilityReport) -> Iterator[str]:
    rows = [
        _format_cells(
            report.day,
            sheet.currency,
            *sheet.assets.values(),
            sheet.total_assets,
            *sheet.liabilities.values(),
            sheet.total_liabilities,
            sheet.surplus,
        )
        for sheet in report.items
    ]
    assets, liabilities = report.items[0].assets, report.items[0].liabilities
    columns = (*assets, "total_assets", *liabilities, "total_liabilities", "surplus")
    return encode_csv(("day", "currency", *columns), [rows])


def encode_fees(report: FeeReport) -> Iterator[str]:
    rows = [_format_cells(*(getattr(day, name) for name in _FEE_FIELDS)) for day in report.items]
    return encode_csv(_FEE_FIELDS, [rows])


def _format_cells(*values: object) -> Sequence[str]:
    return [value if isinstance(value, str) else _format_cell(value) for value in values]


def _format_cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}"
    if isinstance(value, dict | list):
        return dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)
