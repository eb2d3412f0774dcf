"""Operators' use cases for blocked currencies."""

from adapters.postgres.chain import currency_blocks
from adapters.postgres.compliance import audit
from adapters.postgres.database import Database
from workflows.access import STAFF_ROLES, Caller
from workflows.chain.currency_blocks import CurrencyBlock
from workflows.configuration import Configuration
from workflows.errors import WrongState
from workflows.validation import check_name, check_reason


class CurrencyBlockService:
    def __init__(self, configuration: Configuration, database: Database) -> None:
        self._currencies, self._database = configuration.currencies, database

    def list_blocks(self, caller: Caller) -> list[CurrencyBlock]:
        caller.require_role(*STAFF_ROLES)
        return currency_blocks.list_blocks(self._database, self._currencies)

    def unblock_currency(self, caller: Caller, currency: str, reason: str) -> list[CurrencyBlock]:
        """Remove the `transfer_fee` block of `currency`, and return its remaining blocks.

        The other blocks end when their cause does. The next transfer with a fee blocks it again.
        """
        caller.require_role("operator")
        code, reason = check_name(currency, "currency").upper(), check_reason(reason)
        with self._database.transaction() as transaction:
            if not currency_blocks.delete_block(transaction, code, "transfer_fee"):
                raise WrongState(
                    f"currency {code!r} has no transfer_fee block; "
                    "a wallet_locked or misconfigured block ends when its cause does",
                    code="not_blocked",
                )
            audit.record_action(transaction, caller.name, "unblock_currency", code, reason=reason)
            return currency_blocks.list_blocks(transaction, [code])
