"""Compares deposit accounts with the chain. Links cannot reveal a missing last transaction."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from adapters.postgres.database import Database
from adapters.postgres.deposits import accounts, addresses, operations, scan
from adapters.postgres.ledger import shortfalls
from adapters.ton.source import OWNERS_PER_CALL, ChainSource
from worker.jobs.deposits.recorder import get_verified_jettons
from workflows.configuration import Configuration
from workflows.money import TON

POLLS_PER_CALL = 0.75
"""The audit makes one call in this many times `chain.poll_seconds`."""

_POLLS_BETWEEN_PASSES = 300
_MAX_RECONCILED_PER_CURRENCY = OWNERS_PER_CALL


@dataclass(frozen=True, slots=True)
class AccountGap:
    address: str
    currency: str
    lt: int
    units: int
    """The chain's balance less the ledger's, at logical time `lt`."""


@dataclass(frozen=True, slots=True)
class AddressComparison:
    gaps: list[AccountGap] = field(default_factory=list)
    balances: Counter[str] = field(default_factory=Counter)
    """What all deposit accounts hold, by currency code."""
    problems: list[str] = field(default_factory=list)


class AddressAuditor:
    def __init__(
        self, configuration: Configuration, database: Database, chain: ChainSource
    ) -> None:
        self._configuration, self._database, self._chain = configuration, database, chain

    def audit_next_addresses(self) -> None:
        """Compare one call's worth of addresses: the requested ones, then the next in rotation."""
        requested = addresses.list_due_addresses(self._database, "audit", OWNERS_PER_CALL)
        cursor, limit = scan.get_due_audit_cursor(self._database), OWNERS_PER_CALL - len(requested)
        in_turn = (
            [] if cursor is None else addresses.list_addresses_after(self._database, cursor, limit)
        )
        self.compare_addresses({*requested, *in_turn})
        if requested:
            with self._database.transaction() as transaction:
                addresses.lock_writes(transaction)
                addresses.schedule_task(transaction, "audit", requested, None)
        if cursor is not None and len(in_turn) < limit:
            delay_seconds = self._configuration.chain.poll_seconds * _POLLS_BETWEEN_PASSES
            scan.advance_audit(self._database, "", delay_seconds)
        elif in_turn:
            scan.advance_audit(self._database, in_turn[-1], 0)

    def compare_with_ledger(self) -> AddressComparison:
        """Compare the largest accounts, and those in which the audit found a gap, with the chain.

        The other accounts count with their stored balances, which must add up to the ledger's.
        """
        database, currencies = self._database, self._configuration.currencies
        masters = get_verified_jettons(database, self._configuration)
        owners = accounts.list_owners_to_reconcile(database, masters, _MAX_RECONCILED_PER_CURRENCY)
        short_accounts = {shortfall.account for shortfall in shortfalls.list_shortfalls(database)}
        owners |= {
            account.owner for account in accounts.get_accounts(database, short_accounts).values()
        }
        gaps = [
            gap
            for gap in self.compare_addresses(owners)
            if gap.units or gap.address in short_accounts
        ]
        stored_balances, ledger_balances = accounts.sum_balances(database)
        balances = Counter(
            {code: stored_balances[item.master] for code, item in currencies.items()}
        )
        problems = [
            f"the ledger has {currency.describe(ledger_balances[code])} on deposit addresses, "
            f"whose own balances sum to {currency.describe(balances[code])}"
            for code, currency in currencies.items()
            if ledger_balances[code] != balances[code]
        ]
        for gap in gaps:
            balances[gap.currency] += gap.units
            if gap.units:
                problems.append(
                    f"deposit account {gap.address} holds "
                    f"{currencies[gap.currency].describe(abs(gap.units))} "
                    f"{'more' if gap.units > 0 else 'less'} than the ledger says"
                )
        problems += [
            f"{currencies[code].describe(abs(units))} "
            + (
                "reached the wallet from a deposit address that the ledger does not show it leave"
                if units > 0
                else "left a deposit address for the wallet, and has not arrived"
            )
            for code, units in operations.get_unexplained_amounts(database).items()
            if code in currencies
        ]
        return AddressComparison(gaps, balances, problems)

    def compare_addresses(self, owners: Collection[str]) -> list[AccountGap]:
        """Return the gap of each current account of `owners`, and have the others' history read."""
        if not owners:
            return []
        jettons = get_verified_jettons(self._database, self._configuration)
        wallets = self._chain.list_jetton_wallets(owners, jettons)
        states = {
            address: (state.last_lt, state.balance)
            for address, state in self._chain.get_account_states(owners).items()
        } | {wallet.address: (wallet.last_lt, wallet.balance) for wallet in wallets}
        with self._database.transaction() as transaction:
            addresses.lock_writes(transaction)
            stored = accounts.get_owned_accounts(transaction, owners).values()
            gaps, expected_lts = [], {}
            for account in stored:
                last_lt, balance = states.pop(account.address, (0, 0))
                currency = jettons.get(account.master) if account.master else TON
                if last_lt > account.last_lt:
                    expected_lts[account.address] = last_lt
                elif currency and 0 < last_lt == account.last_lt:
                    gaps.append(
                        AccountGap(
                            account.address, currency.code, last_lt, balance - account.balance
                        )
                    )
            accounts.request_syncs(transaction, expected_lts)
            accounts.store_gap_flags(transaction, {gap.address: bool(gap.units) for gap in gaps})
            new_owners = {wallet.owner for wallet in wallets if wallet.address in states}
            addresses.request_lookups(transaction, new_owners, jettons)
        return gaps
