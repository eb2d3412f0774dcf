"""Moves signed attempts to `sent` or `not_sent`, as the signing wallet's history proves (P7)."""

from adapters.postgres.chain import transfer_attempts, wallet_messages
from adapters.postgres.database import Transaction
from adapters.postgres.engine import runs
from workflows.chain.transactions import ChainTransaction
from workflows.chain.transfers import TransferAttempt, match_sent_messages


class AttemptResolver:
    """Resolves the attempts of wallet `wallet_id` within one database transaction."""

    def __init__(self, transaction: Transaction, wallet_id: int) -> None:
        self._transaction, self._wallet_id = transaction, wallet_id
        self._resolved_ids: list[str] = []

    def resolve_executed_message(
        self, wallet_message: str, chain_transaction: ChainTransaction
    ) -> list[TransferAttempt] | None:
        """Resolve the attempts of `wallet_message`, whose transfers leave on `chain_transaction`.

        Return those that were sent, or None if no signed attempts explain what it sent.
        """
        attempts = transfer_attempts.list_signed_attempts(self._transaction, wallet_message)
        messages = match_sent_messages(attempts, chain_transaction.sent_to_others)
        if messages is None:
            return None
        message_hashes = {
            attempt.operation_id: message.hash
            for attempt, message in zip(attempts, messages, strict=True)
            if message
        }
        self._resolved_ids += transfer_attempts.resolve_attempts(
            self._transaction, wallet_message, message_hashes, chain_transaction.trace_id
        )
        return [attempt for attempt in attempts if attempt.operation_id in message_hashes]

    def resolve_expired_messages(self, chain_time: int) -> None:
        """Mark as `not_sent` the attempts of messages that had expired unseen by `chain_time`."""
        hashes = wallet_messages.expire_messages(self._transaction, self._wallet_id, chain_time)
        for wallet_message in hashes:
            self._resolved_ids += transfer_attempts.resolve_attempts(
                self._transaction, wallet_message, {}, None
            )

    def mark_resolved_runs_due(self) -> None:
        if self._resolved_ids:
            runs.mark_runs_due(self._transaction, self._resolved_ids)
