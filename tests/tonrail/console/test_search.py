"""Search by what a customer holds: a short id, a link, a comment, or any hash of a trace."""

import pytest

from tests.support.command import run_tonrail
from tests.support.driver import generate_address, generate_name
from tests.support.waiting import wait_until
from workflows.search_terms import find_address_error, parse_link

HASH, BASE64_HASH = "ab" * 32, f"{'A/' * 21}A="


def wait_for_notified_trace(driver, hash_):
    """Return the trace of `hash_` once it has the hot wallet's notification."""

    def get_trace():
        trace = driver.container.chain.find_trace(hash_)
        wallet = driver.container.configuration.wallet.address
        return wallet in [transaction.account for transaction in trace] and trace

    return wait_until(get_trace)


def test_a_usdt_deposit_is_found_by_each_hash_and_by_its_spaced_comment(driver, operator):
    account = generate_name()
    comment = driver.client.get_deposit_details(account)["comment"]
    driver.control.post(
        "deposits", currency="USDT", amount="20", comment=f"{comment[:3]} {comment[3:]}"
    )
    (deposit,) = wait_until(lambda: driver.operator.list_operations(account=account).items)
    driver.wait_for_status(deposit)
    trace = wait_for_notified_trace(driver, deposit.transaction_hash)
    hashes = [node.hash for transaction in trace for node in (transaction, transaction.incoming)]
    texts = [
        *hashes,
        *(comment, f"{comment[:6]} {comment[6:]}".lower()),
        *(deposit.id[-6:], f"…{deposit.id[-6:]}"),
        f"tonviewer.com/transaction/{hashes[-2]}",
    ]

    assert len(trace) >= 3  # The sender's side, our jetton wallet and the notification.
    assert [text for text in texts if operator.search_operations(text) != [deposit.id]] == []


def test_a_bounce_finds_its_own_payout_and_the_printed_hash_needs_no_toncenter(driver, operator):
    account = driver.create_account(TON="5")
    driver.operator.pause("so that both payouts share a batch")
    try:
        bounced = driver.withdraw(account, address=generate_address(bounceable=True))
        other = driver.withdraw(account)
        driver.wait_for_statuses([bounced, other], "blocked")
    finally:
        driver.operator.resume("both are waiting")
    printed_hash = driver.wait_for_status(bounced, "failed", "bounced").detail.split()[-1]
    driver.wait_for_status(other)
    trace = driver.container.chain.find_trace(printed_hash)
    (refusal,) = [transaction for transaction in trace if transaction.bounced_back]

    for hash_ in (refusal.hash, refusal.outgoing[0].hash):
        assert operator.search_operations(hash_) == [bounced.id]
    driver.control.put("chain", mode="down")
    assert operator.search_operations(printed_hash) == [bounced.id]
    assert "Only stored hashes were searched" in operator.get_page_text("/search", q=refusal.hash)


def test_a_mistyped_address_says_so(operator):
    address = generate_address()
    mistyped = address[:20] + ("A" if address[20] != "A" else "B") + address[21:]

    assert "a character is mistyped" in operator.get_page_text("/search", q=mistyped)
    assert "mistyped" not in operator.get_page_text("/search", q=address)
    assert find_address_error(address[:-1])
    assert find_address_error("order-17") is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"tonscan.org/tx/{HASH}/#top", HASH),
        (f"https://tonscan.org/tx/{BASE64_HASH}", BASE64_HASH),
        (f"tonscan.org/tx/{BASE64_HASH.replace('/', '%2F')}?a=b", BASE64_HASH),
        (f"ton://transfer/0:{HASH}?text=a/b", f"0:{HASH}"),
        (BASE64_HASH, None),
    ],
)
def test_a_link_is_reduced_to_its_last_value(text, expected):
    assert parse_link(text) == expected


def test_the_command_finds_what_the_console_finds(driver, held_withdrawal):
    environment, short_id = driver.sandbox.environment, held_withdrawal.id[-6:]

    assert held_withdrawal.id in run_tonrail(environment, "search", short_id).out
    assert "mistyped" in run_tonrail(environment, "search", generate_address()[:-1]).err
