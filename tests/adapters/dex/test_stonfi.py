"""STON.fi through the real client and wallet, against the sandbox's stub DEX."""

from contextlib import suppress

import pytest
from pydantic import ValidationError

from adapters.dex.stonfi import StonFi
from adapters.dex.venue import Swap
from tests.support.ton_network import generate_raw_address
from tests.support.waiting import wait_until
from workflows.address import format_friendly_address
from workflows.chain.results import Delivered, Returned, Stranded
from workflows.errors import ChainUnavailable, Refusal
from workflows.money import TON


def build_venue(network, *routers, pton=None):
    pinned = [
        {"address": format_friendly_address(one), "pton": pton or network.network_info["pton"]}
        for one in routers
    ]
    return StonFi(network.chain, {"routers": pinned})


@pytest.fixture
def venue(network):
    return build_venue(network, network.network_info["router"])


@pytest.fixture
def usdt(network):
    return network.currencies["USDT"]


@pytest.fixture(params=["TON to jetton", "jetton to TON", "jetton to jetton"])
def pair(request, network, usdt):
    other = next(one for one in network.currencies.values() if one not in (TON, usdt))
    pairs = {"TON to jetton": (TON, usdt), "jetton to TON": (usdt, TON)}
    return pairs.get(request.param, (usdt, other))


def execute_swap(network, venue, sell, buy, *, above_quote=0, seconds=600):
    wallet, amount = network.create_wallet(TON="20", USDT="10"), sell.parse("10")
    offer = venue.quote(sell, buy, amount)
    terms = amount, offer.expected + above_quote, network.chain.get_chain_time() + seconds
    swap = Swap(sell, buy, *terms, offer.route, wallet.address, wallet.jetton_wallets)
    batch = wallet.send([venue.order(swap, 7)])
    sent = batch.outgoing[0].hash
    return (
        wallet,
        offer,
        wait_until(lambda: venue.follow(swap, sent, network.chain.get_trace(batch.hash))),
    )


def test_a_swap_fills_at_exactly_its_quote(network, venue, pair):
    wallet, offer, result = execute_swap(network, venue, *pair)
    assert result == Delivered(result.transaction_hash, offer.expected, result.carried)
    if pair[1] is TON:
        assert offer.expected < result.carried < offer.expected + TON.parse("0.3")
    else:
        held = 10_000_000 if pair[1].code == "USDT" else 0
        assert network.get_balance(wallet.address, pair[1].code) == held + offer.expected
        assert result.carried == 0


@pytest.mark.parametrize(
    ("terms", "reason"), [({"above_quote": 1}, "slippage"), ({"seconds": 0}, "deadline_passed")]
)
def test_a_swap_past_its_terms_is_refunded(network, venue, pair, terms, reason):
    wallet, _, result = execute_swap(network, venue, *pair, **terms)
    assert result == Returned(result.transaction_hash, reason, result.carried)
    assert (result.carried > TON.parse("10")) == (pair[0] is TON)
    assert network.get_balance(wallet.address, "USDT") == 10_000_000


def test_a_swap_that_the_dex_keeps_is_stranded(network, venue, pair):
    with network.override_mode("dex", "strand"):
        assert isinstance(execute_swap(network, venue, *pair)[2], Stranded)


def test_the_best_router_wins_and_an_unusable_one_is_passed_over(network, usdt):
    routers = network.network_info["routers"]
    network.control.post("pool", sell="USDT", buy="TON", amount="50000", router=routers[1])
    venue = build_venue(network, generate_raw_address(), *routers)
    assert venue.quote(TON, usdt, 10**9).route["router"] == routers[1]
    assert venue.quote(usdt, TON, 10**6).route["router"] == routers[0]


def test_a_later_quote_makes_at_most_three_calls_and_sees_the_new_price(network, venue, usdt):
    first = venue.quote(TON, usdt, 10**9)
    network.control.post("pool", sell="TON", buy="USDT", amount="1000")
    call_counts = [network.rate_limiter.acquire_count]

    def has_new_price():
        offer = venue.quote(TON, usdt, 10**9)
        call_counts.append(network.rate_limiter.acquire_count)
        return offer.expected < first.expected

    wait_until(has_new_price)
    assert 1 <= call_counts[-1] - call_counts[-2] <= 3


def get_refusal_code(venue, *request):
    with pytest.raises(Refusal) as refusal:
        venue.quote(*request)
    return refusal.value.code


def test_what_cannot_be_swapped_is_refused_with_its_cause(network, venue, usdt):
    request, facts = (TON, usdt, 10**9), network.network_info
    assert get_refusal_code(build_venue(network), *request) == "no_pool"
    # Like a v1 router, the funder's wallet has no `get_router_version`.
    assert get_refusal_code(build_venue(network, facts["funder"]), *request) == "unsupported_router"
    mistaken = build_venue(network, facts["router"], pton=generate_raw_address())
    assert get_refusal_code(mistaken, *request) == "unsupported_router"
    assert get_refusal_code(venue, TON, usdt, 1) == "amount_too_small"


@pytest.mark.parametrize(
    ("mode", "code"),
    [
        ("locked", "pool_locked"),
        ("router_locked", "router_locked"),
        ("v1", "unsupported_router"),
        ("stable", "unsupported_pool"),
    ],
)
def test_a_dex_that_cannot_be_used_is_refused_until_it_can(network, venue, usdt, mode, code):
    with network.override_mode("dex", mode):
        assert get_refusal_code(venue, TON, usdt, 10**9) == code

    def get_offer():
        with suppress(Refusal):
            return venue.quote(TON, usdt, 10**9)

    assert wait_until(get_offer).expected > 0


def test_an_outage_is_not_a_refusal_and_is_not_remembered(network, venue, usdt):
    with network.override_mode("chain", "down"), pytest.raises(ChainUnavailable):
        venue.quote(TON, usdt, 10**9)
    assert venue.quote(TON, usdt, 10**9).expected > 0


@pytest.mark.parametrize(
    ("options", "key_path"),
    [
        ({"router": []}, "router"),
        ({"routers": [{"address": generate_raw_address()}]}, "routers.0.pton"),
        (
            {"routers": [{"address": "EQ-short", "pton": generate_raw_address()}]},
            "routers.0.address",
        ),
    ],
)
def test_bad_options_name_their_key_path(options, key_path):
    with pytest.raises(ValidationError, match=key_path):
        StonFi(None, options)
