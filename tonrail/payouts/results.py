"""The result file: each row of the payout, and what became of it."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tonrail.formatting.csv_export import write_csv
from tonrail.payouts.checking import Payment
from tonrail.payouts.matching import Outcome
from tonrail.payouts.parsing.reading import PayoutFile
from workflows.errors import InvalidRequest

_OUTCOME = ("fee", "reason", "detail", "operation_id", "transaction_hash")


class ResultFile:
    def __init__(self, source: Path, batch: str, path: Path | None) -> None:
        """Check now that `path` is writable, rather than after paying."""
        self.path = path or source.with_name(f"{source.stem}.{batch}.result.csv")
        self._temporary_path = self.path.parent / f".tonrail-{os.getpid()}.tmp"
        try:
            if self.path.exists() and not _is_result(self.path):
                raise InvalidRequest(f"{self.path} exists and is not a result file", field="result")
            self._temporary_path.touch()
            self._temporary_path.unlink()
        except OSError as error:
            raise self._build_write_error(error) from None

    def write(self, source: PayoutFile, payments: Iterable[Payment]) -> None:
        recipient = ("address", "comment") if source.kind == "withdrawal" else ("to_account",)
        fields = ("account", "customer", *recipient, "currency", "amount")
        header = ["row", "status", *fields, *_OUTCOME]
        for title in source.extra_titles:
            while title.casefold() in map(str.casefold, header):
                title = f"input {title}"
            header.append(title)
        try:
            with self._temporary_path.open("w", encoding="utf-8-sig", newline="") as file:
                write_csv(file, header, _build_rows(fields, payments))
            self._temporary_path.replace(self.path)
        except OSError as error:
            raise self._build_write_error(error) from None
        finally:
            self._temporary_path.unlink(missing_ok=True)

    def _build_write_error(self, error: OSError) -> InvalidRequest:
        cause = f"cannot write {self.path}: {error.strerror}; name another path with --result"
        return InvalidRequest(cause, field="result")


def _is_result(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.readline(1000)
    return not header or bool(re.search(rb"row.status.account.*operation_id", header))


def _build_rows(fields: tuple[str, ...], payments: Iterable[Payment]) -> Iterator[list[object]]:
    for payment in payments:
        outcome = payment.outcome or Outcome(payment.status)
        yield [
            payment.row,
            outcome.status,
            *map(payment.request.get, fields),
            *(getattr(outcome, name) for name in _OUTCOME),
            *payment.extra_cells,
        ]
