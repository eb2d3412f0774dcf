"""P11: independently computed balances must equal tonrail's ledger and the chain."""

from collections import Counter
from collections.abc import Iterator

from chaos.amounts import parse_amount
from chaos.invariants.observed_state import ObservedState, Violation, get_currency_and_amount
from chaos.plan import CURRENCIES, FUNDING

Balances = Counter[tuple[str, str, str]]
"""Amounts by (account, book, currency)."""


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    for row in state.fetch_rows(
        """SELECT reference, movement FROM entries
           GROUP BY reference, movement, currency HAVING sum(amount) <> 0"""
    ):
        key = state.keys_by_id.get(row.reference)
        yield Violation("P11", f"{row.movement} of {row.reference} does not sum to zero", key)

    entries, balances = _sum_amounts(state, "entries"), _sum_amounts(state, "balances")
    expected = _compute_expected_balances(state)
    for balance_key in {*entries, *balances, *expected}:
        account, book, _ = balance_key
        if account and entries[balance_key] < 0:
            yield Violation("P11", f"{balance_key} is overdrawn: {entries[balance_key]}")
        if balances[balance_key] != entries[balance_key]:
            yield Violation(
                "P11",
                f"{balance_key} is {balances[balance_key]}, entries sum to {entries[balance_key]}",
            )
        # These books are the remainder: the zero sum fixes them once the others match.
        if (
            book not in ("network", "stray", "stray:addresses")
            and entries[balance_key] != expected[balance_key]
        ):
            yield Violation(
                "P11", f"{balance_key} is {entries[balance_key]}, expected {expected[balance_key]}"
            )


def _sum_amounts(state: ObservedState, table: str) -> Balances:
    rows = state.fetch_rows(
        f"SELECT account, book, currency, sum(amount) FROM {table} GROUP BY 1, 2, 3"
    )
    return Counter({(row.account, row.book, row.currency): int(row.sum) for row in rows})


def _compute_expected_balances(state: ObservedState) -> Balances:
    balances: Balances = Counter()
    for code in CURRENCIES:
        balances["treasury", "available", code] = parse_amount(code, FUNDING[code])
        for book, amounts in state.wallet_balances.items():
            balances["", book, code] = -parse_amount(code, amounts[code])
    received = {(swap.currency, swap.amount): swap.received for swap in state.chain.swaps}
    rows = state.fetch_rows("SELECT reference, amount FROM entries WHERE movement = 'reserve'")
    reserved = {row.reference: abs(int(row.amount)) for row in rows}

    for planned in state.plan.requests:
        row, fields = state.operations.get(planned.key), planned.fields
        if row is None:
            continue
        (currency, amount), account = get_currency_and_amount(planned), fields["account"]
        if planned.kind == "deposit":
            quarantine = "quarantine:addresses" if planned.pays_own_address else "quarantine"
            balance_key = (account, "available") if row.status == "completed" else ("", quarantine)
            balances[*balance_key, currency] += amount
        elif row.status == "completed":
            fee = state.get_fee(planned.key)
            balances[account, "available", currency] -= amount + fee * (
                not fields.get("fee_included")
            )
            balances["", "fees", currency] += fee
            if planned.kind == "transfer":
                balances[fields["to_account"], "available", currency] += amount
            elif planned.kind == "swap":
                bought = received.get((currency, amount), {}).get(fields["buy"], 0)
                balances[account, "available", fields["buy"]] += bought
        elif row.status == "held":
            balances[account, "available", currency] -= reserved.get(row.id, 0)
            balances[account, "reserved", currency] += reserved.get(row.id, 0)
    return balances
