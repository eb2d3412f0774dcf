"""Evidence of lost commits. It stays open, and stops money from moving, until a resume (P16)."""

from dataclasses import dataclass
from datetime import datetime

from adapters.postgres.database import Queryable, Transaction
from workflows.chain.restore_detection import Evidence, EvidenceKind


@dataclass(frozen=True, slots=True)
class EvidenceSummary:
    """The open evidence of one kind, with the detail and time of the first."""

    kind: EvidenceKind
    detail: str
    seen_at: datetime
    count: int
    last_id: int


def insert_evidence(transaction: Transaction, evidence: Evidence) -> None:
    transaction.execute(
        "INSERT INTO restore_evidence (kind, detail) VALUES (%(kind)s, %(detail)s)",
        kind=evidence.kind,
        detail=evidence.detail,
    )


def list_open_evidence(database: Queryable) -> list[EvidenceSummary]:
    rows = database.fetch_rows(
        """SELECT kind, (array_agg(detail ORDER BY id))[1], min(seen_at), count(*), max(id)
           FROM restore_evidence WHERE is_open GROUP BY kind ORDER BY min(id)"""
    )
    return [EvidenceSummary(*row) for row in rows]


def allow_transfers(transaction: Transaction, last_id: int) -> None:
    """Let internal transfers run despite the evidence up to `last_id`."""
    transaction.execute(
        "UPDATE restore_evidence SET allows_transfers = true WHERE is_open AND id <= %(id)s",
        id=last_id,
    )


def close_evidence(transaction: Transaction, last_id: int) -> None:
    transaction.execute(
        "UPDATE restore_evidence SET is_open = false WHERE is_open AND id <= %(id)s", id=last_id
    )


def close_unknown_message_evidence(transaction: Transaction, wallet_id: int) -> None:
    """Close the evidence that the theft of the key of wallet `wallet_id` explains."""
    transaction.execute(
        "UPDATE restore_evidence SET is_open = false WHERE is_open AND wallet_id = %(id)s",
        id=wallet_id,
    )


def count_stopped_transfers(database: Queryable) -> int:
    return int(
        database.fetch_value(
            """SELECT count(*) FROM runs
               WHERE step = 'ledger.settle' AND waiting_for = 'restore_detected'"""
        )
    )
