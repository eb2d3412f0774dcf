"""Quotes, and which of them a swap may use."""

from decimal import Decimal

import pytest

from adapters.postgres.chain import quotes
from tests.support.driver import generate_name
from tests.support.transfers import build_environment
from tests.support.waiting import wait_until
from tonrail import Client, InvalidRequest, KeyConflict, NotFound, Refusal, Unavailable, WrongState

TRADE = {"sell": "TON", "buy": "USDT", "amount": "100"}


@pytest.fixture
def create_client(driver, tmp_path):
    clients = []

    def create_client(**tables):
        clients.append(Client(build_environment(driver, tmp_path, **tables)))
        return clients[-1]

    yield create_client
    for client in clients:
        client.close()


def test_a_quote_states_its_terms_and_moves_nothing(driver):
    account = driver.create_account(TON="1")
    quote = driver.client.quote(account=account, slippage_bps=100, **TRADE)

    assert quotes.get_quote(driver.database, quote.id) == (quote, False)
    assert 250 < Decimal(quote.expected) < 350
    assert 0 <= Decimal(quote.minimum) - Decimal(quote.expected) * Decimal("0.99") < 1e-6
    assert (Decimal(quote.fee), quote.price_impact_bps > 0) == (Decimal("0.1"), True)
    assert (driver.get_available_balance(account), driver.get_reserved_balance(account)) == (1, 0)
    assert driver.client.list_operations(account=account, kind="swap").items == []


def test_the_best_pinned_router_is_quoted(driver, create_client):
    network_info = driver.sandbox.network_info
    routers = [
        {"address": router, "pton": network_info["pton"]}
        for router in reversed(network_info["routers"])
    ]
    both, expensive = (
        create_client(venues={"stonfi": {"routers": pinned_routers}})
        for pinned_routers in (routers, routers[:1])
    )
    best, worse = (client.quote(account="a", **TRADE) for client in (both, expensive))
    assert best.route["router"] == network_info["router"]
    assert Decimal(best.expected) > Decimal(worse.expected)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"buy": "ton"}, "buy"),
        ({"buy": "DOGE"}, "buy"),
        ({"amount": "0"}, "amount"),
        ({"amount": 1.5}, "amount"),
        ({"slippage_bps": 501}, "slippage_bps"),
        ({"slippage_bps": -1}, "slippage_bps"),
        ({"slippage_bps": 0.5}, "slippage_bps"),
    ],
)
def test_a_bad_request_names_its_field(driver, change, field):
    with pytest.raises(InvalidRequest) as refusal:
        driver.client.quote(account="a", **TRADE | change)
    assert refusal.value.field == field


@pytest.mark.parametrize(
    ("mode", "amount", "code"),
    [
        ("ok", "50000", "price_impact_too_high"),
        ("ok", "0.000000001", "amount_below_minimum"),
        ("locked", "1", "pool_locked"),
        ("router_locked", "1", "router_locked"),
        ("v1", "1", "unsupported_router"),
        ("stable", "1", "unsupported_pool"),
    ],
)
def test_an_unsafe_trade_is_refused_with_an_error_code(driver, mode, amount, code):
    driver.control.put("dex", mode=mode)
    try:
        with pytest.raises(Refusal) as refusal:
            driver.client.quote(account="a", **TRADE | {"amount": amount})
    finally:
        driver.control.put("dex", mode="ok")
    assert refusal.value.code == code


def test_a_failing_venue_does_not_fail_the_quote_of_another(driver, create_client):
    network_info = driver.sandbox.network_info
    routers = [{"address": network_info["router"], "pton": network_info["pton"]}]
    plugins = ["tests.support.failing_venue"]
    client = create_client(plugins=plugins, venues={"failing": {}, "stonfi": {"routers": routers}})
    assert client.quote(account="a", **TRADE).venue == "stonfi"

    client = create_client(plugins=plugins, venues={"failing": {}, "stonfi": {"routers": []}})
    with pytest.raises(Unavailable, match="venue is down"):
        client.quote(account="a", **TRADE)


def test_with_no_venue_there_is_no_quote(create_client):
    with pytest.raises(Refusal, match=r"\[venues\]"):
        create_client(venues={}).quote(account="a", **TRADE)


def test_another_accounts_quote_and_an_unknown_one_are_refused(driver):
    quote = driver.client.quote(account="owner", **TRADE)
    for quote_id in (quote.id, "quote_unknown"):
        with pytest.raises(NotFound):
            driver.client.swap(key=generate_name(), quote_id=quote_id, account="other")


def test_an_expired_quote_is_refused_but_a_repeat_returns_its_existing_swap(driver, create_client):
    client, key = create_client(swaps={"quote_seconds": 2}), generate_name()
    unused, used = (client.quote(account=generate_name(), **TRADE) for _ in range(2))
    operation = client.swap(key=key, quote_id=used.id)
    wait_until(lambda: quotes.get_quote(driver.database, used.id)[1])

    with pytest.raises(WrongState) as refusal:
        client.swap(key=generate_name(), quote_id=unused.id)
    assert refusal.value.code == "quote_expired"
    with pytest.raises(KeyConflict):
        client.swap(key=key, quote_id=unused.id)
    assert client.swap(key=key, quote_id=used.id).id == operation.id
    driver.wait_for_status(operation, "rejected", "insufficient_funds")
