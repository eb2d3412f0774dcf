"""Limits the growth of the database. Operations, keys, entries and the audit trail stay."""

from datetime import timedelta

from adapters.postgres import pruning
from adapters.postgres.database import Database
from adapters.postgres.engine import history

BATCH_SIZE = 500
HISTORY_ARCHIVE_DELAY = timedelta(hours=1)
QUOTE_RETENTION = timedelta(days=1)
"""Until then, a swap with the quote is refused as `quote_expired`; later, as `not_found`."""
TRANSACTION_RECORD_RETENTION = timedelta(days=30)
USAGE_RETENTION = timedelta(days=367)
"""Longer than the largest `window_hours` that a step accepts."""
RECONCILIATION_RETENTION = timedelta(days=400)
"""Covers an annual audit. A reconciliation that found a fault is never deleted."""


def prune_database(database: Database) -> bool:
    """Archive or delete one batch of each kind of row. Return True if more may remain."""
    row_counts = [
        history.archive_history(database, HISTORY_ARCHIVE_DELAY, BATCH_SIZE),
        pruning.prune_quotes(database, QUOTE_RETENTION, BATCH_SIZE),
        pruning.prune_transaction_records(database, TRANSACTION_RECORD_RETENTION, BATCH_SIZE),
        pruning.prune_sessions(database, BATCH_SIZE),
        pruning.prune_usage(database, USAGE_RETENTION, BATCH_SIZE),
        pruning.prune_reconciliations(database, RECONCILIATION_RETENTION, BATCH_SIZE),
    ]
    return max(row_counts) >= BATCH_SIZE
