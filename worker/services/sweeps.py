"""Sweeping fee revenue, or funds that the hot wallet does not need, to a cold address."""

from collections.abc import Mapping
from typing import Literal

from adapters.postgres.chain import chain_history, wallet
from adapters.postgres.compliance import audit
from adapters.postgres.database import Database
from adapters.postgres.engine import operations
from adapters.postgres.ledger import journal
from worker.services.operation_store import start_operation
from workflows.access import Caller
from workflows.chain.sweep_limit import compute_max_sweep
from workflows.engine.definitions import Definition
from workflows.errors import InvalidRequest, WrongState
from workflows.operations.idempotency import check_key
from workflows.operations.models import Operation
from workflows.operations.new_operation import build_operation
from workflows.operations.requests import ValidationContext, parse_currency
from workflows.validation import check_reason

SweepSource = Literal["fees", "excess"]
# Excess funds still back customers' balances, so they only move to the `cold` book.
_SOURCE_BOOKS = {"fees": "fees", "excess": "cold"}


class SweepService:
    def __init__(
        self, database: Database, definition: Definition, validation_context: ValidationContext
    ) -> None:
        self._database = database
        self._definition, self._validation_context = definition, validation_context

    def start_sweep(
        self,
        caller: Caller,
        key: str,
        source: SweepSource,
        payment: Mapping[str, object],
        reason: str,
    ) -> Operation:
        """Start a sweep of `payment`: a currency, an amount or `all`, an address and a comment."""
        caller.require_role("operator")
        reason = check_reason(reason)
        if source not in _SOURCE_BOOKS:
            cause = f"must be {' or '.join(_SOURCE_BOOKS)}, not {source!r}"
            raise InvalidRequest(cause, field="source")
        # The prefix keeps the key apart from those of deposits, which are transaction hashes.
        key, book, context = (
            f"sweep:{check_key(key)}",
            _SOURCE_BOOKS[source],
            self._validation_context,
        )
        currency = parse_currency(payment.get("currency"), context)
        with self._database.transaction() as transaction:
            transaction.acquire_advisory_locks("sweeps")
            existing = operations.get_by_keys(transaction, [key], internal=True).get(key)
            # A sweep must not be missed by both reads. One that reserves or is signed between
            # them counts twice in this order, and the lock keeps a signed one from expiring.
            chain_history.lock_processing(transaction)
            unsigned_sweeps = journal.sum_unsigned_sweeps(transaction, currency.code)
            max_amount = compute_max_sweep(
                wallet.read_state(transaction),
                currency,
                book,
                unsigned_sweeps,
                context.configuration.wallet.messages_in_flight,
            )
            amount = payment.get("amount")
            if isinstance(amount, str) and amount.strip().lower() == "all":
                amount = existing[0].amount if existing else currency.format(max(max_amount, 1))
            fields = {**payment, "amount": amount, "source": book}
            request = self._definition.request.parse(fields, context)
            sweep = build_operation(self._definition, key, request, context)
            # A sweep that waited for funds could one day empty the wallet unattended.
            if not existing and sweep.amount > max_amount:
                raise WrongState(
                    f"at most {currency.describe(max_amount)} can be swept from {source} now; "
                    "`all` sweeps that much",
                    field="amount",
                    code="wallet_short",
                )
            started = start_operation(transaction, sweep, caller)
            if not started.repeated:
                audit.record_action(transaction, caller.name, "sweep", started.id, reason=reason)
        return started
