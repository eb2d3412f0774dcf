"""Posts what wallets with lost keys hold as the service's loss, so that it backs no balance."""

from collections import Counter

from adapters.postgres import invariants
from adapters.postgres.chain import hot_wallets
from adapters.postgres.database import Transaction
from adapters.postgres.ledger import journal
from workflows.identifiers import generate_id
from workflows.ledger.postings import Entry, build_transfer_entries, get_system_book


def post_lost_funds(transaction: Transaction) -> None:
    """Make the `unreachable` book equal the lost wallets' balances, against `losses`.

    So a later deposit to such a wallet is a loss too, and finding the key reverses it all.
    """
    transaction.acquire_advisory_locks("lost funds")
    lost_amounts = Counter[str]()
    for wallet in hot_wallets.list_wallets(transaction):
        if wallet.status == "lost":
            lost_amounts.update(hot_wallets.get_balances(transaction, wallet.id))
    books = journal.get_system_balances(transaction)
    source, target = get_system_book("losses"), get_system_book("unreachable")
    entries: list[Entry] = []
    for code, currency in invariants.get_currencies(transaction).items():
        change = lost_amounts[code] - books[code, "unreachable"]
        entries += build_transfer_entries(
            generate_id("loss"), "lost_key", currency, change, source, target
        )
    journal.post_entries(transaction, entries)
