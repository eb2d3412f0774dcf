from typing import get_args

from workflows.ledger import balance_sheet
from workflows.ledger.balance_sheet import BalanceSheet
from workflows.ledger.postings import Book
from workflows.money import Currency


def test_every_book_is_on_exactly_one_side():
    assets = balance_sheet.ASSET_BOOKS
    # With the treasury account, these sum to the surplus.
    own = ("fees", "network", "losses", "stray", "pending_outflow")
    liabilities = balance_sheet.ACCOUNT_BOOKS + balance_sheet.UNCREDITED_BOOKS
    books = {book.partition(":")[0] for book in get_args(Book)}

    assert sorted(assets + liabilities + own) == sorted(books)


def test_wallets_are_summed_and_the_services_own_funds_are_no_liability():
    system = {"wallet": -50, "wallet:2": -100, "unreachable": 50, "losses": -50, "cold": -30}
    system |= {"in_flight": -9, "quarantine": 7, "fees": 2, "reserved": 4}
    balances = [("system", book, units) for book, units in system.items()]
    balances += [("treasury", "available", 66), ("customers", "available", 100)]
    balances += [("customers", "reserved", 10)]

    sheet = BalanceSheet.from_balances(Currency("X", 0), balances)

    assert (sheet.assets["wallet"], sheet.total_assets) == ("150", "139")
    assert (sheet.total_liabilities, sheet.surplus) == ("117", "22")
