"""Decides whether Postgres has lost commits, by comparing it with a watermark in Redis (P16)."""

from dataclasses import dataclass
from typing import Literal

from workflows.engine.outcomes import Block

SERIALS_SKIPPED_AFTER_RESTORE = 100_000
"""More serials than the lost history can have used."""

RESTORE_DETECTED = Block(
    "restore_detected", "the database may have lost commits; an operator must resume"
)

type EvidenceKind = Literal["watermark_ahead", "cluster_changed", "unknown_message", "declared"]


@dataclass(frozen=True, slots=True)
class Evidence:
    kind: EvidenceKind
    detail: str


@dataclass(frozen=True, slots=True)
class Watermark:
    """What Redis knows that Postgres has committed."""

    serial: int | None = None
    """Only written after a restore check, so None means that Redis has lost the watermark."""
    marks: frozenset[int] = frozenset()


@dataclass(frozen=True, slots=True, kw_only=True)
class WalletRow:
    """The `wallet` row, compared with a watermark and with the server that holds it now."""

    serial: int
    now: float
    catch_up_until: int | None
    recorded_fingerprint: str | None
    fingerprint: str
    server_restarted: bool
    missing_marks: list[int]
    """The watermark's marks that this database lacks."""
    is_catch_up_due: bool
    """Evidence is open, and no catch-up has begun for any of it."""
    are_transfers_stopped: bool

    @property
    def is_identity_recorded(self) -> bool:
        return self.recorded_fingerprint == self.fingerprint and not self.server_restarted

    @property
    def cluster_changed(self) -> bool:
        """The fingerprints differ in a part that the server disclosed both times."""
        recorded_parts = (self.recorded_fingerprint or self.fingerprint).split()
        return any(
            "?" not in parts and parts[0] != parts[1]
            for parts in zip(recorded_parts, self.fingerprint.split(), strict=True)
        )


def find_evidence(row: WalletRow, watermark: Watermark) -> Evidence | None:
    """Return the evidence that the database of `row` has lost commits, if there is any."""
    if watermark.serial is not None and watermark.serial > row.serial:
        detail = f"Redis has wallet serial {watermark.serial}, and the database {row.serial}"
        return Evidence("watermark_ahead", detail)
    if row.missing_marks:
        detail = "Redis has recorded decisions or operations that the database lacks"
        return Evidence("watermark_ahead", detail)
    if row.cluster_changed and watermark.serial is None:
        detail = "the data is in another cluster, and Redis has no watermark to compare it with"
        return Evidence("cluster_changed", detail)
    return None


def is_catch_up_required(row: WalletRow, watermark: Watermark) -> bool:
    """Return whether messages that `row` does not know may still land.

    Without a watermark, a restart cannot be distinguished from a restored disk snapshot. That is
    no evidence, but signing waits until the chain would have shown some.
    """
    return (
        find_evidence(row, watermark) is not None
        or row.is_catch_up_due
        or (row.server_restarted and watermark.serial is None)
        or (row.cluster_changed and watermark.serial != row.serial)
    )


def compute_serial_after_restore(row: WalletRow, watermark: Watermark) -> int:
    """Return a serial above every one that the lost history can have signed."""
    return max(row.serial, watermark.serial or 0) + SERIALS_SKIPPED_AFTER_RESTORE
