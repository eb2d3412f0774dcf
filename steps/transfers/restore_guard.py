"""Compares the database with the watermark, and stops money from moving if commits were lost."""

from adapters.logs import get_logger
from adapters.postgres.chain import commit_marks, restore_evidence, wallet
from adapters.postgres.database import Database, Transaction
from adapters.redis.connection import RedisUnavailable
from adapters.redis.serial_store import SerialWatermarkStore
from workflows.chain.restore_detection import (
    WalletRow,
    Watermark,
    compute_serial_after_restore,
    find_evidence,
    is_catch_up_required,
)

log = get_logger(__name__)


class RestoreGuard:
    def __init__(
        self, database: Database, serial_store: SerialWatermarkStore, restore_wait_seconds: float
    ) -> None:
        self._database = database
        self._serial_store = serial_store
        self._restore_wait_seconds = restore_wait_seconds

    def lock_and_detect_restore(self, transaction: Transaction, watermark: Watermark) -> WalletRow:
        """Lock and return the wallet row, after recording any restore that `watermark` shows.

        Read `watermark` before `transaction` begins: a later value could come from a concurrent
        commit, and would look like a restore.
        """
        row = wallet.lock_wallet_row(transaction, watermark.marks)
        if evidence := find_evidence(row, watermark):
            restore_evidence.insert_evidence(transaction, evidence)
            # The same marks must not count as new evidence.
            commit_marks.insert_marks(transaction, row.missing_marks)
            log.error("money stops moving: commits were lost", evidence=evidence.detail)
        if is_catch_up_required(row, watermark):
            serial = compute_serial_after_restore(row, watermark)
            wallet.begin_catch_up(transaction, serial, self._restore_wait_seconds)
        elif row.is_identity_recorded:
            return row
        wallet.record_server_identity(transaction)
        return wallet.read_wallet_row(transaction)

    def detect_restore(self) -> WalletRow:
        """Record any restore and return the wallet row. It locks only if there is work to do.

        Losing commits takes a restart or another cluster. Without either, Redis may be down.
        """
        try:
            watermark = self._serial_store.get_watermark()
        except RedisUnavailable:
            if (row := wallet.read_wallet_row(self._database)).is_identity_recorded:
                return row
            raise
        row = wallet.read_wallet_row(self._database, watermark.marks)
        if row.is_identity_recorded and not is_catch_up_required(row, watermark):
            return row
        with self._database.transaction() as transaction:
            return self.lock_and_detect_restore(transaction, watermark)

    def advance_watermark(self) -> WalletRow:
        """Record any restore, then make the watermark cover all that has committed so far.

        This also covers a decision whose process died before it wrote its own mark to Redis.
        """
        watermark = self._serial_store.get_watermark()
        with self._database.transaction() as transaction:
            row = self.lock_and_detect_restore(transaction, watermark)
            summary_mark = commit_marks.summarize_marks(transaction)
        self._serial_store.replace_marks(watermark.marks, summary_mark)
        self._serial_store.record_serial(row.serial)
        return row
