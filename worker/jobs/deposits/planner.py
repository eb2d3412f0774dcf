"""Starts consolidations and handovers. It compares states, so there is no event to miss."""

from collections.abc import Mapping

from adapters.postgres.chain import currency_blocks, wallet
from adapters.postgres.database import Database, Transaction
from adapters.postgres.deposits import operations as address_operations
from adapters.postgres.engine import operations
from workflows.chain.wallet_state import MESSAGE_RESERVE_NANOTONS, WalletState
from workflows.chain.wallets import Wallet
from workflows.configuration import DepositAddressConfiguration
from workflows.deposits.addresses import CONSOLIDATION_KIND, HANDOVER_KIND, DepositAccount
from workflows.deposits.consolidation import (
    MAX_UNFINISHED_COUNT,
    MIN_CONSOLIDATED_NANOTONS,
    count_consolidations_to_start,
)
from workflows.engine.definitions import Definition
from workflows.identifiers import generate_id
from workflows.money import TON, Currency
from workflows.operations.new_operation import build_operation
from workflows.operations.requests import ValidationContext

_POLLS_BEFORE_RETRY = 30
"""After a failure. Each further failure doubles it."""


class AddressPlanner:
    def __init__(
        self,
        options: DepositAddressConfiguration,
        database: Database,
        definitions: Mapping[str, Definition],
        validation_context: ValidationContext,
    ) -> None:
        self._options, self._database = options, database
        self._definitions, self._context = definitions, validation_context
        self._configuration = validation_context.configuration
        self._backoff_seconds = self._configuration.chain.poll_seconds * _POLLS_BEFORE_RETRY

    def start_consolidations(self) -> None:
        """Start full batches at once, and the rest after the interval or if the wallet is short."""
        with self._database.transaction() as transaction:
            unfinished = address_operations.lock_and_count_unfinished(transaction)
            limit = MAX_UNFINISHED_COUNT - unfinished[CONSOLIDATION_KIND]
            state = wallet.read_state(transaction)
            if limit <= 0 or state.check_signing_allowed():
                return
            short_codes = _find_short_currencies(transaction, state)
            candidates = self._list_candidates(transaction, state, short_codes, limit)
            is_urgent = any(currency.code in short_codes for currency, _ in candidates) or (
                address_operations.get_seconds_since_consolidation(transaction)
                >= self._options.interval_seconds
            )
            count = count_consolidations_to_start(len(candidates), is_urgent=is_urgent)
            requests = {
                account.address: {
                    "currency": currency.code,
                    "amount": currency.format(account.cleared),
                    "address": account.owner,
                }
                for currency, account in candidates[:count]
            }
            self._start_operations(transaction, CONSOLIDATION_KIND, requests, bulk=not short_codes)

    def start_handovers(self, transaction: Transaction, former: Wallet, active: Wallet) -> int:
        """Have `former` pass addresses to `active`. Return how many handovers it has to pay for."""
        address_operations.lock_and_count_unfinished(transaction)
        unfinished_count = address_operations.count_unfinished_handovers(transaction, former.id)
        if former.status == "lost" or unfinished_count >= MAX_UNFINISHED_COUNT:
            return unfinished_count
        candidates = address_operations.list_handover_candidates(
            transaction, former.id, MAX_UNFINISHED_COUNT - unfinished_count, self._backoff_seconds
        )
        wallets = {"old_wallet": former.address, "new_wallet": active.address}
        requests = {address: {"address": address, **wallets} for address in candidates}
        self._start_operations(transaction, HANDOVER_KIND, requests, bulk=True)
        return unfinished_count + len(candidates)

    def _list_candidates(
        self, transaction: Transaction, state: WalletState, short_codes: set[str], limit: int
    ) -> list[tuple[Currency, DepositAccount]]:
        currencies = self._configuration.currencies
        blocked_codes = {
            block.currency for block in currency_blocks.list_blocks(transaction, currencies)
        }
        candidates: list[tuple[Currency, DepositAccount]] = []
        for code in sorted(
            currencies.keys() - blocked_codes, key=lambda code: code not in short_codes
        ):
            currency = currencies[code]
            min_amount = max(
                0 if code in short_codes else self._configuration.consolidation_thresholds[code],
                MIN_CONSOLIDATED_NANOTONS if currency == TON else 1,
            )
            found = address_operations.list_consolidation_candidates(
                transaction,
                state.wallet.id,
                currency,
                min_amount,
                limit - len(candidates),
                self._backoff_seconds,
            )
            candidates += ((currency, account) for account in found)
        return candidates

    def _start_operations(
        self,
        transaction: Transaction,
        kind: str,
        requests: Mapping[str, Mapping[str, str]],
        *,
        bulk: bool,
    ) -> None:
        """Start an operation of `kind` for each of `requests`, which are by account."""
        if not requests:
            return
        definition, started = self._definitions[kind], {}
        for account, fields in requests.items():
            request = definition.request.parse(fields, self._context)
            started[account] = build_operation(
                definition, generate_id(kind), request, self._context
            )
            started[account].bulk = bulk
        operations.insert_operations(transaction, list(started.values()))
        address_operations.store_operations(
            transaction, kind, {account: operation.id for account, operation in started.items()}
        )
        transaction.notify_after_commit(operation.plan.first_step for operation in started.values())


def _find_short_currencies(transaction: Transaction, state: WalletState) -> set[str]:
    """Return the codes of which the wallet holds less than its blocked transfers need."""
    demand, gas = address_operations.sum_blocked_demand(transaction)
    if gas:
        demand[TON.code] += gas + (len(state.in_flight) + 1) * MESSAGE_RESERVE_NANOTONS
    return {code for code, units in demand.items() if units > max(0, state.get_liquidity(code))}
