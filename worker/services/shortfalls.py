"""Posts a confirmed shortfall as the service's own loss, once two operators have approved."""

from adapters.postgres.compliance import audit
from adapters.postgres.database import Database
from adapters.postgres.deposits import accounts, addresses
from adapters.postgres.ledger import journal, shortfalls
from adapters.postgres.ledger.shortfalls import Shortfall
from worker.jobs.reconciliation import Reconciler
from workflows.access import STAFF_ROLES, Caller
from workflows.chain.wallets import get_wallet_book
from workflows.configuration import Configuration
from workflows.errors import InvalidRequest, WrongState
from workflows.identifiers import generate_id
from workflows.ledger.postings import SYSTEM_ACCOUNT, build_transfer_entries, get_system_book
from workflows.money import Currency
from workflows.validation import check_reason

_REQUIRED_APPROVALS = 2


class ShortfallService:
    def __init__(
        self, configuration: Configuration, database: Database, reconciler: Reconciler
    ) -> None:
        self._configuration, self._database, self._reconciler = configuration, database, reconciler

    def list_shortfalls(self, caller: Caller) -> list[Shortfall]:
        caller.require_role(*STAFF_ROLES)
        return shortfalls.list_shortfalls(self._database)

    def approve_loss(self, caller: Caller, code: str, amount: str, reason: str) -> bool:
        """Approve the shortfall of `amount` in `code` as a loss. Return whether it is now posted.

        The chain is compared first, so that money that has come back is never written off.
        """
        caller.require_role("operator")
        reason = check_reason(reason)
        currency, units = self._parse_amount(code, amount)
        gap = self._reconciler.reconcile(recount=False).gaps[code]
        with self._database.transaction() as transaction:
            confirmed = [
                shortfall
                for shortfall in shortfalls.list_shortfalls(transaction, lock=True)
                if shortfall.currency == code and shortfall.is_confirmed
            ]
            if not confirmed or gap >= 0:
                raise WrongState(f"there is no confirmed shortfall in {code}", code="no_shortfall")
            # Each wallet's shortfall is approved separately, by its amount.
            amounts = [shortfall.amount for shortfall in confirmed]
            if units not in amounts or sum(amounts) != -gap:
                cause = f"the shortfall is {currency.describe(-gap)}, not {currency.format(units)}"
                raise WrongState(cause, field="amount", code="mismatch")
            shortfall = confirmed[amounts.index(units)]
            if caller.name in shortfall.approved_by:
                cause = f"{caller.name} has approved this loss already; another operator must"
                raise WrongState(cause, code="already_approved")
            approvers = [*shortfall.approved_by, caller.name]
            details = {"currency": code, "amount": currency.format(units), "reason": reason}
            audit.record_action(transaction, caller.name, "approve_loss", "wallet", **details)
            if len(approvers) < _REQUIRED_APPROVALS:
                shortfalls.set_approvers(transaction, shortfall.account, approvers)
                return False
            if shortfall.wallet_id is None:
                addresses.lock_writes(transaction)
                accounts.decrease_balance(transaction, shortfall.account, units)
                holder = get_system_book("deposit_addresses")
            else:
                holder = SYSTEM_ACCOUNT, get_wallet_book(shortfall.wallet_id)
            books = get_system_book("losses"), holder
            journal.post_entries(
                transaction,
                build_transfer_entries(generate_id("loss"), "shortfall", currency, units, *books),
            )
            shortfalls.delete_shortfall(transaction, shortfall.account)
        return True

    def _parse_amount(self, code: str, amount: str) -> tuple[Currency, int]:
        currency = self._configuration.currencies.get(code)
        if currency is None:
            raise InvalidRequest(f"unknown currency {code[:40]!r}", field="currency")
        try:
            return currency, currency.parse(amount)
        except ValueError as error:
            raise InvalidRequest(str(error), field="amount") from None
