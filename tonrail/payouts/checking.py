"""Checks every row against the rules that its operation will meet, before any is submitted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tonrail.payouts.gateway import PayoutGateway
from tonrail.payouts.keys import RowKey, compute_content_hash
from tonrail.payouts.matching import Outcome
from tonrail.payouts.parsing.reading import PayoutFile, Problem
from workflows.money import Currency

_ROWS_PER_CALL = 1000


class Allowance(NamedTuple):
    """What one rolling limit still allows. None means no maximum."""

    counter: str
    max_amount: str | None
    max_count: int | None


@dataclass(slots=True)
class Payment:
    row: int
    request: dict[str, Any]
    extra_cells: tuple[str, ...]
    content: str
    fee: int
    total: int
    """What the account pays, in base units."""
    bounds_error: str | None
    """It matters only if the row is to be submitted: the bounds may have changed since."""
    allowances: tuple[Allowance, ...]
    key: RowKey | None = None
    outcome: Outcome | None = None
    """None until it is submitted."""

    @property
    def recipient(self) -> str:
        return str(self.request.get("address") or self.request["to_account"])

    @property
    def status(self) -> str:
        return self.outcome.status if self.outcome else "not_submitted"


def check_rows(
    gateway: PayoutGateway, file: PayoutFile, currencies: Mapping[str, Currency]
) -> tuple[list[Payment], list[Problem]]:
    """Convert `file.rows` to payments and problems. It empties the list, to halve peak memory."""
    payments, problems = [], list(file.problems)
    while rows := file.rows[:_ROWS_PER_CALL]:
        del file.rows[:_ROWS_PER_CALL]
        results = gateway.check_requests(file.kind, [row.request for row in rows])
        for row, result in zip(rows, results, strict=True):
            if error := result.get("error"):
                problems.append(Problem(row.number, error["field"], error["detail"]))
                continue
            request, currency = result["request"], currencies[result["request"]["currency"]]
            payments.append(
                Payment(
                    row.number,
                    request,
                    row.extra_cells,
                    compute_content_hash(request),
                    currency.parse(result["fee"]),
                    currency.parse(result["total"]),
                    result["bounds_error"],
                    tuple(
                        Allowance(item["counter"], item["amount"], item["count"])
                        for item in result["allowances"]
                    ),
                )
            )
    return payments, problems
