"""Writes the effects of one account's classified transactions: entries, attempts and deposits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from adapters.postgres import invariants
from adapters.postgres.chain import (
    ancestry_searches,
    chain_history,
    currency_blocks,
    wallet_messages,
)
from adapters.postgres.chain.chain_history import Cursor
from adapters.postgres.database import Transaction
from adapters.postgres.deposits import uncleared
from adapters.postgres.engine import runs
from adapters.postgres.ledger import journal
from worker.jobs.chain.attempt_resolution import AttemptResolver
from worker.jobs.chain.deposit_intake import DepositIntake, divert_commented_funding
from worker.jobs.chain.unknown_transfer_intake import UnknownTransferIntake
from workflows.chain.classification import Classification, TransactionType
from workflows.chain.currency_blocks import find_transfer_fee_block
from workflows.chain.transactions import ChainTransaction
from workflows.chain.transfers import TransferAttempt
from workflows.chain.unknown_transfers import UnknownTransfer
from workflows.chain.wallet_state import MessagePurpose
from workflows.configuration import Configuration
from workflows.ledger.chain_postings import build_wallet_entries, reverse_entries
from workflows.ledger.postings import Entry
from workflows.money import TON
from workflows.operations.new_operation import NewOperation


class PageRecorder:
    """Links messages at once, since later transactions depend on that, and buffers the rest."""

    def __init__(
        self,
        transaction: Transaction,
        configuration: Configuration,
        deposit_intake: DepositIntake,
        cursor: Cursor,
        addresses: Mapping[str, str],
    ) -> None:
        """`addresses` has the accounts of the wallet of `cursor`, by currency code."""
        self._transaction, self._cursor = transaction, cursor
        self._currency = configuration.currencies[cursor.currency]
        self._cold_addresses = configuration.treasury.cold
        self._build_entries = partial(build_wallet_entries, wallet_id=cursor.wallet_id)
        self._deposit_intake = deposit_intake
        self._attempt_resolver = AttemptResolver(transaction, cursor.wallet_id)
        self._unknown_intake = UnknownTransferIntake(
            transaction, configuration, cursor.wallet_id, addresses
        )
        self._types_by_hash: dict[str, TransactionType] = {}
        self._entries: list[Entry] = []
        self._deposits: list[NewOperation] = []
        self._unattributed_amounts: dict[ChainTransaction, int] = {}

    @property
    def unknown_consolidation_sources(self) -> set[str]:
        return self._unknown_intake.consolidation_sources

    def record_outflow(
        self, chain_transaction: ChainTransaction, classification: Classification
    ) -> MessagePurpose | None:
        """Record what a command or batch sent, as our attempts or as unknown transfers.

        Return the purpose of the external message that it descends from.
        """
        is_command = classification.transaction_type == "command"
        link_message = wallet_messages.mark_accepted if is_command else wallet_messages.link_batch
        message = link_message(self._transaction, chain_transaction)
        sent: Sequence[TransferAttempt | UnknownTransfer] | None = None
        if message and message.purpose == "unknown":
            if message.state == "executed":
                runs.mark_waiting_runs_due(self._transaction, "unknown_transfer")
        # A wallet that cannot pay for its message to itself consumes the batch unsent.
        elif message and not (is_command and chain_transaction.outgoing):
            sent = self._attempt_resolver.resolve_executed_message(message.hash, chain_transaction)
        if sent is None:
            wallet_message = message.hash if message else None
            sent = self._unknown_intake.add_sent_messages(chain_transaction, wallet_message)
        nanotons = sum(
            transfer.amount
            for transfer in sent
            if transfer.currency == TON.code and not transfer.deposit_address
        )
        self.record_transaction(chain_transaction, replace(classification, amount=nanotons))
        return message.purpose if message else None

    def record_transaction(
        self, chain_transaction: ChainTransaction, classification: Classification
    ) -> None:
        """Pass `chain_transaction` to the component for its type, and buffer its entries."""
        classification = divert_commented_funding(self._transaction, classification)
        transaction_type, amount = classification.transaction_type, classification.amount
        reference, from_cold = chain_transaction.hash, 0
        match transaction_type:
            case "departure":
                self._block_currency_if_fee(chain_transaction)
            case "seizure":
                self._unknown_intake.add_seizure(chain_transaction, self._currency, amount)
            case "funding":
                from_cold = self._compute_cold_return(classification)
            case "unattributed":
                self._unattributed_amounts[chain_transaction] = amount
            case "deposit":
                deposit = self._deposit_intake.build_deposit(
                    self._currency, chain_transaction, classification
                )
                self._deposits.append(deposit)
                reference = deposit.id
        self._types_by_hash[chain_transaction.hash] = transaction_type
        self._entries += self._build_entries(
            chain_transaction,
            self._currency,
            transaction_type,
            amount,
            reference=reference,
            from_cold=from_cold,
        )

    def reverse_unattributed(self, arrival: ChainTransaction, amount: int) -> None:
        self._entries += reverse_entries(
            self._build_entries(
                arrival, self._currency, "unattributed", amount, reference=arrival.hash
            )
        )

    def record_history_end(self, chain_time: int) -> None:
        """Record that the wallet's history up to `chain_time` has no other external message."""
        self._attempt_resolver.resolve_expired_messages(chain_time)

    def flush_writes(self) -> int:
        """Write the buffers, and return how many transactions were recorded."""
        if not self._types_by_hash:
            return 0
        transaction = self._transaction
        chain_history.mark_processed(transaction, self._types_by_hash)
        self._attempt_resolver.mark_resolved_runs_due()
        if self._deposits:
            self._deposit_intake.start_deposits(transaction, self._deposits)
            if self._cursor.is_stolen:
                address = self._cursor.address
                rows = [(deposit.id, address, deposit.amount) for deposit in self._deposits]
                uncleared.insert_deposits(transaction, rows)
        self._unknown_intake.store_transfers()
        if self._unattributed_amounts:
            ancestry_searches.insert_searches(
                transaction, self._cursor.address, self._unattributed_amounts
            )
        if self._entries and self._currency != TON:
            invariants.pin_currency(transaction, self._currency)
        journal.post_entries(transaction, self._entries)
        return len(self._types_by_hash)

    def _block_currency_if_fee(self, departure: ChainTransaction) -> None:
        if block := find_transfer_fee_block(self._currency, departure):
            currency_blocks.store_block(self._transaction, block)

    def _compute_cold_return(self, funding: Classification) -> int:
        """Return the part of `funding` that only brings swept money back."""
        if funding.sender not in self._cold_addresses:
            return 0
        stored = journal.get_system_balances(self._transaction)[self._currency.code, "cold"]
        buffered = sum(entry.amount for entry in self._entries if entry.book == "cold")
        return max(0, min(funding.amount, -stored - buffered))
