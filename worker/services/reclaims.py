"""Moving stray TON or dust deposits to the treasury, once two operators approve."""

from dataclasses import replace
from typing import Literal

from adapters.postgres.compliance import audit
from adapters.postgres.database import Database
from adapters.postgres.engine import operations
from adapters.postgres.ledger import journal, reclaims
from worker.services.operation_store import build_key_conflict, start_operation
from workflows.access import Caller
from workflows.engine.definitions import Definition
from workflows.errors import InvalidRequest, WrongState
from workflows.operations.idempotency import check_key
from workflows.operations.models import Operation
from workflows.operations.new_operation import build_operation
from workflows.operations.requests import ValidationContext, parse_currency
from workflows.validation import check_reason

ReclaimSource = Literal["stray", "dust"]
_SOURCE_BOOKS = {"stray": "stray", "dust": "quarantine"}


class ReclaimService:
    def __init__(
        self, database: Database, definition: Definition, validation_context: ValidationContext
    ) -> None:
        self._database = database
        self._definition, self._validation_context = definition, validation_context

    def start_reclaim(
        self, caller: Caller, key: str, source: ReclaimSource, currency_code: str, reason: str
    ) -> Operation:
        """Start moving everything that `source` holds in `currency_code` to the treasury."""
        caller.require_role("operator")
        key, reason = f"reclaim:{check_key(key)}", check_reason(reason)
        if source not in _SOURCE_BOOKS:
            cause = f"must be {' or '.join(_SOURCE_BOOKS)}, not {source!r}"
            raise InvalidRequest(cause, field="source")
        context, book = self._validation_context, _SOURCE_BOOKS[source]
        currency = parse_currency(currency_code, context)
        with self._database.transaction() as transaction:
            transaction.acquire_advisory_locks(key)
            for existing, _ in operations.get_by_keys(transaction, [key], internal=True).values():
                if (existing.request["source"], existing.currency) != (book, currency.code):
                    raise build_key_conflict(existing)
                return replace(existing, repeated=True)
            if source == "dust":
                dust = reclaims.lock_unclaimed_dust(transaction, currency.code)
                amount = sum(dust.values())
            else:
                dust, amount = {}, journal.get_book_balance(transaction, book, currency.code)
            if amount <= 0:
                raise WrongState(f"there is no {source} {currency.code}", code="nothing_to_reclaim")
            fields = {"currency": currency.code, "amount": currency.format(amount), "source": book}
            request = self._definition.request.parse(fields, context)
            reclaim = build_operation(self._definition, key, request, context)
            started = start_operation(transaction, reclaim, caller)
            reclaims.mark_reclaimed(transaction, dust, started.id)
            record = {"reason": reason, "source": source, "deposit_count": len(dust)}
            audit.record_action(transaction, caller.name, "reclaim", started.id, **record)
        return started
