from contextlib import contextmanager

import pytest

from adapters.postgres.chain import chain_history
from adapters.postgres.ledger import checks, journal, reconciliations
from tests.support.driver import generate_address
from workflows.errors import ChainUnavailable
from workflows.ledger.postings import build_transfer_entries, get_system_book
from workflows.money import TON


@pytest.fixture(autouse=True)
def _assert_reconciled_afterwards(driver):
    yield
    driver.control.put("chain", mode="ok")
    assert driver.container.reconciler.reconcile().problems == []


@contextmanager
def tamper_temporarily(driver, statement, **parameters):
    """Run the statement with `%(by)s` as 7, and afterwards as -7. Triggers do not see it."""

    def apply_change(by):
        with driver.database.transaction() as transaction:
            transaction.execute("SET LOCAL session_replication_role = replica")
            transaction.execute(statement, by=by, **parameters)

    apply_change(7)
    try:
        yield
    finally:
        apply_change(-7)


def test_traffic_raises_no_false_alarm(driver):
    account = driver.create_account(TON="100", USDT="100")
    comment = driver.client.get_deposit_details(account)["comment"]
    started, results = [], []
    for _ in range(4):
        for currency in ("TON", "USDT"):
            started.append(driver.withdraw(account, "2", currency))
            driver.control.post("deposits", currency=currency, amount="3", comment=comment)
            results.append(driver.container.reconciler.reconcile(recount=False))
    started.append(driver.withdraw(account, address=generate_address(bounceable=True)))
    while not all(driver.operator.get(item.id).finished for item in started):
        results.append(driver.container.reconciler.reconcile(recount=False))
    results.append(driver.container.reconciler.reconcile())

    assert [item.problems for item in results if not item.agrees] == []
    assert len({item.on_chain["TON"] for item in results}) > 4
    assert reconciliations.get_last_reconciliation(driver.database).gaps == {"TON": 0, "USDT": 0}


def test_a_ledger_that_is_ahead_of_a_balance_is_read_as_of_that_balance(driver):
    driver.assert_ledger_matches_chain()
    wallet = driver.sandbox.wallet
    cursor = chain_history.get_matching_cursors(driver.database, {"TON": TON})["TON"]
    earlier = driver.container.chain.get_account_states([wallet])[wallet]
    comment = driver.client.get_deposit_details(driver.create_account())["comment"]
    driver.control.post("deposits", currency="TON", amount="3", comment=comment)
    driver.assert_ledger_matches_chain()

    assert checks.get_wallet_balance_at(driver.database, cursor, earlier.last_lt) == earlier.balance
    assert checks.get_wallet_balance_at(driver.database, cursor, 2**63) is None


def test_one_missing_nanoton_is_a_gap(driver):
    driver.control.post("drain", address=driver.sandbox.wallet, amount="0.000000001")
    try:
        result = driver.container.reconciler.reconcile(recount=False)
    finally:
        driver.control.post("drain", address=driver.sandbox.wallet, amount="-0.000000001")

    assert (result.agrees, result.gaps) == (False, {"TON": -1, "USDT": 0})
    assert result.problems == ["the wallet holds 0.000000001 TON less than the ledger says"]


def test_a_balance_moved_between_accounts_is_found_without_a_recount(driver):
    rich, poor = driver.create_account(TON="1"), driver.create_account(TON="1")
    assert driver.container.reconciler.reconcile().agrees
    shift = """UPDATE balances
               SET amount = amount + CASE account WHEN %(rich)s THEN %(by)s ELSE -(%(by)s) END
               WHERE account IN (%(rich)s, %(poor)s)"""
    with tamper_temporarily(driver, shift, rich=rich, poor=poor):
        problems = driver.container.reconciler.reconcile(recount=False).problems

    assert set(problems) == {
        f"the available balance of {rich} differs from its entries by 0.000000007 TON",
        f"the available balance of {poor} differs from its entries by -0.000000007 TON",
    }


def test_a_routine_pass_skips_old_entries_and_a_recount_does_not(driver):
    account = driver.create_account(TON="1")
    age = "UPDATE entries SET at = at - %(by)s * interval '1 minute' WHERE account = %(account)s"
    forge = "UPDATE entries SET amount = amount + %(by)s WHERE account = %(account)s"
    assert driver.container.reconciler.reconcile().agrees
    with tamper_temporarily(driver, age, account=account):
        assert checks.verify_checksum(driver.database)
        with tamper_temporarily(driver, forge, account=account):
            assert checks.verify_checksum(driver.database)
            assert not driver.container.reconciler.reconcile().agrees
            assert not driver.container.reconciler.reconcile(recount=False).agrees
    assert driver.container.reconciler.reconcile(recount=False).agrees


def test_a_jetton_balance_made_from_nothing_differs_from_the_chain_and_from_zero(driver):
    forge = """UPDATE balances SET amount = amount - %(by)s
               WHERE (book, currency) = ('wallet', 'USDT') AND shard = (
                   SELECT min(shard) FROM balances WHERE (book, currency) = ('wallet', 'USDT'))"""
    with tamper_temporarily(driver, forge):
        result = driver.container.reconciler.reconcile()

    assert result.gaps == {"TON": 0, "USDT": -7}
    assert "the balances sum to -0.000007 USDT, not to zero" in result.problems


def test_money_set_aside_or_in_flight_for_no_operation_is_reported(driver):
    account = driver.create_account(TON="1")
    driver.assert_ledger_matches_chain()

    def post(name, units):
        with driver.database.transaction() as transaction:
            entries = build_transfer_entries(
                name, "test", TON, units, get_system_book("in_flight"), (account, "reserved")
            )
            journal.post_entries(transaction, entries)

    post(f"{account} in", 5)
    try:
        problems = driver.container.reconciler.reconcile().problems
    finally:
        post(f"{account} out", -5)

    assert problems == [
        "0.000000005 TON left the wallet for no operation",
        f"{account} has 0.000000005 TON reserved beyond what its operations set aside",
    ]


def test_a_chain_that_does_not_answer_is_not_agreement(driver):
    before = reconciliations.get_last_reconciliation(driver.database)
    driver.control.put("chain", mode="down")
    with pytest.raises(ChainUnavailable):
        driver.container.reconciler.reconcile()
    assert reconciliations.get_last_reconciliation(driver.database) == before
