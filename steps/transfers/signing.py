"""Signs outside any database transaction, and stores a message only if it is still allowed (P7).

A message that is not stored is never broadcast, so a crash or a refusal before the commit only
wastes a serial.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from adapters.postgres.chain import blocked_transfers, loss_totals
from adapters.postgres.database import Transaction
from adapters.signers.signer import SignerUnavailable
from adapters.ton.highload.wallet import MAX_ORDERS, count_orders_that_fit
from steps.framework.handler import Outcomes, RunBatch
from workflows.chain.loss_limits import is_amount_approved
from workflows.chain.transfers import PreparedTransfer
from workflows.chain.wallet_state import MessagePurpose, WalletState
from workflows.engine.outcomes import Block, Outcome, Retry
from workflows.engine.run import Run

# The follower marks these runs due when it resolves their attempts. The delay is a fallback.
AWAITING_CHAIN = Retry("awaiting_chain", seconds=3)

_SIGNED_TOO_LATE = Block(SignerUnavailable.reason, "signing took most of the message's lifetime")

TransferCheck = Callable[[Transaction, WalletState, Sequence[PreparedTransfer]], Outcomes]
"""Returns an outcome for each transfer that must not be signed. It runs under the wallet lock."""


@dataclass(frozen=True, slots=True)
class BatchSigner:
    batch: RunBatch
    wallet_address: str
    purpose: MessagePurpose
    check: TransferCheck

    def sign_and_store(self, transfers: Sequence[PreparedTransfer]) -> None:
        """Store an attempt for each of `transfers` that passes `check`, or save its outcome.

        Those that shared a message with a refused one are signed again. If that changes nothing
        they are split, which isolates a transfer that makes the commit fail.
        """
        remaining = self._sign_and_store_once(transfers) if transfers else []
        if 0 < len(remaining) < len(transfers):
            self.sign_and_store(remaining)
        elif len(remaining) > 1:
            self.sign_and_store(remaining[: len(remaining) // 2])
            self.sign_and_store(remaining[len(remaining) // 2 :])

    def _sign_and_store_once(self, transfers: Sequence[PreparedTransfer]) -> list[PreparedTransfer]:
        """Return the `transfers` that are left with neither an attempt nor an outcome."""
        dependencies = self.batch.dependencies
        service, options = dependencies.wallet_service, dependencies.configuration.wallet
        capacity_retry = Retry("batching", seconds=dependencies.configuration.chain.poll_seconds)
        transfers_by_run = {transfer.run: transfer for transfer in transfers}
        messages = service.sign_messages(self.wallet_address, _split_by_message(transfers))
        watermark = dependencies.serial_store.get_watermark()
        remaining_runs: set[Run] = set()

        def store_messages(transaction: Transaction, runs: list[Run]) -> Outcomes:
            # `runs` have passed their fence, so none can be cancelled until this commits.
            state = service.lock_wallet(transaction, watermark, self.wallet_address)
            outcomes: dict[Run, Outcome] = dict(
                self.check(transaction, state, [transfers_by_run[run] for run in runs])
            )
            allowed_runs = {run for run in runs if run not in outcomes}
            slot_count = state.count_free_message_slots(options.messages_in_flight)
            signed_runs: list[Run] = []
            for message in messages:
                included_runs = [transfer.run for transfer in message.transfers]
                if not allowed_runs.issuperset(included_runs):
                    continue
                if message.expires_at - state.now < options.message_lifetime_seconds / 4:
                    outcomes |= dict.fromkeys(included_runs, _SIGNED_TOO_LATE)
                elif slot_count <= 0:
                    outcomes |= dict.fromkeys(included_runs, capacity_retry)
                else:
                    service.store_message(transaction, state, self.purpose, message)
                    signed_runs += included_runs
                    slot_count -= 1
            blocked_transfers.delete_transfers(transaction, [run.id for run in signed_runs])
            loss_totals.record_unreviewed_outflow(
                transaction, [run.id for run in signed_runs if not is_amount_approved(run)]
            )
            outcomes |= dict.fromkeys(signed_runs, AWAITING_CHAIN)
            remaining_runs.update(allowed_runs - outcomes.keys())
            return outcomes

        self.batch.run_in_transaction(list(transfers_by_run), store_messages)
        return [transfer for transfer in transfers if transfer.run in remaining_runs]


def _split_by_message(transfers: Sequence[PreparedTransfer]) -> list[Sequence[PreparedTransfer]]:
    groups = []
    while transfers:
        # An oversized order gets a message of its own, whose signing then raises the error.
        size = count_orders_that_fit([transfer.order for transfer in transfers[:MAX_ORDERS]]) or 1
        groups.append(transfers[:size])
        transfers = transfers[size:]
    return groups
