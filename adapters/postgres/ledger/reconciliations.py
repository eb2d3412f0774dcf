"""The results of reconciliation (P11)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from adapters.postgres.database import Queryable, dump_json


@dataclass(frozen=True, slots=True)
class Reconciliation:
    at: datetime
    agrees: bool
    on_chain: dict[str, int]
    """Base units in the wallet, by currency code."""
    gaps: dict[str, int]
    """The chain's balance less the ledger's, for every currency: zero where they agree."""
    problems: list[str]
    """A sentence for each difference, gaps included."""


def record_reconciliation(
    database: Queryable,
    on_chain: Mapping[str, int],
    gaps: Mapping[str, int],
    problems: Sequence[str],
    unexplained: Mapping[str, int],
) -> Reconciliation:
    (row,) = database.fetch_rows(
        """INSERT INTO reconciliations (agrees, on_chain, gaps, problems, unexplained)
           VALUES (%(agrees)s, %(on_chain)s, %(gaps)s, %(problems)s::text[], %(unexplained)s)
           RETURNING at, agrees, on_chain, gaps, problems""",
        agrees=not problems,
        on_chain=dump_json(on_chain),
        gaps=dump_json(gaps),
        problems=list(problems),
        unexplained=dump_json(unexplained),
    )
    return Reconciliation(*row)


def get_last_unexplained_amounts(database: Queryable) -> dict[str, int]:
    """Return the `in_flight` amounts that the last reconciliation found no operation for."""
    query = "SELECT unexplained FROM reconciliations ORDER BY id DESC LIMIT 1"
    return database.fetch_value(query) or {}


def get_last_reconciliation(database: Queryable) -> Reconciliation | None:
    rows = database.fetch_rows(
        "SELECT at, agrees, on_chain, gaps, problems FROM reconciliations ORDER BY id DESC LIMIT 1"
    )
    return Reconciliation(*rows[0]) if rows else None
