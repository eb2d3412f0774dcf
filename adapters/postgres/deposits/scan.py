"""How far the block scan and the audit of deposit addresses have come."""

from adapters.postgres.database import Queryable


def get_last_seqno(database: Queryable) -> int | None:
    seqno: int | None = database.fetch_value("SELECT last_seqno FROM deposit_scan")
    return seqno


def start_scan(database: Queryable, seqno: int) -> None:
    """Scan from after block `seqno`. The first audit finds anything that came earlier."""
    database.execute(
        "INSERT INTO deposit_scan (last_seqno) VALUES (%(seqno)s) ON CONFLICT DO NOTHING",
        seqno=seqno,
    )


def advance_scan(database: Queryable, seqno: int, *, is_caught_up: bool) -> None:
    database.execute(
        """UPDATE deposit_scan SET last_seqno = %(seqno)s,
               caught_up_at = CASE WHEN %(is_caught_up)s THEN now() ELSE caught_up_at END
           WHERE last_seqno < %(seqno)s""",
        seqno=seqno,
        is_caught_up=is_caught_up,
    )


def get_lag_seconds(database: Queryable) -> float:
    """Return the time since the scan was last at the newest block. It is 0 with no address."""
    return float(
        database.fetch_value(
            """SELECT coalesce(extract(epoch FROM now() - coalesce(
                   (SELECT caught_up_at FROM deposit_scan),
                   (SELECT issued_at FROM deposit_addresses LIMIT 1))), 0)"""
        )
    )


def get_due_audit_cursor(database: Queryable) -> str | None:
    """Return the address after which the audit continues, or None while it is not due."""
    cursor: str | None = database.fetch_value(
        "SELECT audit_cursor FROM deposit_scan WHERE audit_due_at <= now()"
    )
    return cursor


def is_audit_due(database: Queryable) -> bool:
    return bool(
        database.fetch_value(
            """SELECT EXISTS (SELECT FROM deposit_scan WHERE audit_due_at <= now())
                   OR EXISTS (SELECT FROM deposit_addresses WHERE audit_due_at <= now())"""
        )
    )


def advance_audit(database: Queryable, cursor: str, delay_seconds: float) -> None:
    database.execute(
        """UPDATE deposit_scan SET audit_cursor = %(cursor)s,
               audit_due_at = now() + make_interval(secs => %(seconds)s)""",
        cursor=cursor,
        seconds=delay_seconds,
    )
