"""The wallet, the client and the delivery rules together, against the real contracts."""

import pytest

from adapters.ton.highload.wallet import MAX_ORDERS, SELF_VALUE, count_orders_that_fit
from tests.support.ton_network import generate_raw_address
from tests.support.waiting import wait_until
from workflows.chain.bodies import JETTON_GAS, read_comment, read_jetton_movement
from workflows.chain.delivery import trace_withdrawal
from workflows.chain.results import Delivered, Returned
from workflows.errors import ChainUnavailable

COIN = 10**9


def wait_for_results(wallet, batch, *, jetton=False):
    def get_final_results():
        trace = wallet.chain.get_trace(batch.trace_id)
        found = [
            trace_withdrawal(sent.hash, trace, hot_wallet=wallet.address, jetton=jetton)
            for sent in batch.outgoing
        ]
        return all(found) and found

    return wait_until(get_final_results)


def test_ton_arrives_whole_although_the_undeployed_recipient_aborts(network):
    wallet, recipient = network.create_wallet(TON="5"), generate_raw_address()
    order = wallet.build_order(recipient, COIN, comment="Привет")
    batch = wallet.send([order])

    (result,) = wait_for_results(wallet, batch)
    arrival = network.chain.get_trace(batch.trace_id)(batch.outgoing[0].hash)
    assert result == Delivered(arrival.hash)
    assert not arrival.succeeded
    assert arrival.incoming.body_hash == order.body.hash.hex()
    assert read_comment(arrival.incoming.body) == "Привет"
    assert network.get_balance(recipient) == COIN


def test_a_bounceable_transfer_to_an_undeployed_account_returns_less_fees(network):
    wallet, recipient = network.create_wallet(TON="5"), generate_raw_address()
    (result,) = wait_for_results(
        wallet, wallet.send([wallet.build_order(recipient, COIN, bounce=True)])
    )

    assert result == Returned(wallet.list_transactions()[-1].hash, "bounced", result.carried)
    assert 0.99 * COIN < result.carried < COIN
    assert network.get_balance(recipient) == 0


def test_history_is_linked_and_adds_up_to_the_balance(network):
    wallet = network.create_wallet(TON="5", USDT="5")
    wait_for_results(
        wallet, wallet.send([wallet.build_order(generate_raw_address(), COIN, bounce=True)])
    )
    wallet.send([wallet.build_order(generate_raw_address(), COIN)])

    history = wallet.list_transactions()
    links = [(transaction.previous_lt, transaction.previous_hash) for transaction in history[1:]]
    assert links == [(transaction.lt, transaction.hash) for transaction in history[:-1]]
    state = network.chain.get_account_states([wallet.address])[wallet.address]
    assert state.active
    assert state.last_lt == history[-1].lt
    assert state.balance == sum(transaction.balance_change for transaction in history)
    assert len(network.chain.list_transactions(wallet.address, history[1].lt)) == len(history) - 2


def test_jettons_are_delivered_with_their_comment(network):
    wallet, recipient = network.create_wallet(TON="5", USDT="10"), generate_raw_address()
    batch = wallet.send([wallet.build_order(recipient, 3_000_000, "USDT", comment="я" * 61)])

    (result,) = wait_for_results(wallet, batch, jetton=True)
    trace = network.chain.get_trace(batch.trace_id)
    (transfer,) = trace(batch.outgoing[0].hash).outgoing
    assert result == Delivered(trace(transfer.hash).hash)
    movement = read_jetton_movement(transfer)
    assert (movement.amount, movement.owner, movement.comment) == (3e6, wallet.address, "я" * 61)
    assert network.get_balance(recipient, "USDT") == 3_000_000
    assert network.chain.get_jetton_balance(wallet.jetton_wallets["USDT"]) == 7_000_000


@pytest.mark.parametrize("funds", [{"USDT": "1"}, {}], ids=["too few", "no jetton wallet"])
def test_jettons_that_we_lack_bounce_at_our_jetton_wallet(network, funds):
    wallet = network.create_wallet(TON="5", **funds)
    batch = wallet.send([wallet.build_order(generate_raw_address(), 2_000_000, "USDT")])

    (result,) = wait_for_results(wallet, batch, jetton=True)
    assert result == Returned(wallet.list_transactions()[-1].hash, "bounced", result.carried)
    assert 0 < result.carried < JETTON_GAS


def test_a_frozen_recipient_returns_the_jettons_to_our_jetton_wallet(network):
    wallet, recipient = network.create_wallet(TON="5", USDT="10"), generate_raw_address()
    network.control.post("freeze", address=recipient, currency="USDT")
    batch = wallet.send([wallet.build_order(recipient, 2_000_000, "USDT")])

    (result,) = wait_for_results(wallet, batch, jetton=True)
    assert result == Returned(result.transaction_hash, "recipient_refused")
    assert network.get_balance(wallet.address, "USDT") == 10_000_000


def test_an_unaffordable_order_is_skipped_while_its_neighbours_go_out(network):
    wallet = network.create_wallet(TON="5")
    orders = [wallet.build_order(generate_raw_address(), amount * COIN) for amount in (1, 50, 2)]
    batch = wallet.send(orders)

    assert batch.succeeded
    assert [sent.destination for sent in batch.outgoing] == [o.destination for o in orders[::2]]


def test_a_lone_unaffordable_order_succeeds_and_sends_nothing(network):
    wallet = network.create_wallet(TON="5")
    batch = wallet.send([wallet.build_order(generate_raw_address(), 50 * COIN)])
    assert batch.succeeded
    assert batch.outgoing == ()


def test_a_wallet_too_poor_to_hand_itself_the_batch_uses_up_the_message(network):
    wallet = network.create_wallet(TON=network.currencies["TON"].format(SELF_VALUE // 2))
    message = wallet.sign([wallet.build_order(generate_raw_address(), 1)])
    network.chain.broadcast(message.boc)

    accepted = wallet.wait_for_transaction(message.hash)
    assert accepted.succeeded
    assert accepted.outgoing == ()
    with pytest.raises(ChainUnavailable, match="exit code 36"):
        network.chain.broadcast(message.boc)


def test_a_heartbeat_deploys_the_wallet_and_sends_nothing(network):
    batch = network.create_wallet(TON="1").send([], serial=1023)
    assert (batch.succeeded, batch.deployed, batch.outgoing) == (True, True, ())


def test_a_message_is_refused_from_its_expiry_on(network):
    wallet = network.create_wallet(TON="1")
    with pytest.raises(ChainUnavailable, match="exit code 35"):
        network.chain.broadcast(wallet.sign([], lifetime=0).boc)


def test_a_full_batch_leaves_in_the_order_given(network):
    wallet = network.create_wallet(TON="50")
    orders = [wallet.build_order(generate_raw_address(), 10**7 + n) for n in range(MAX_ORDERS)]
    batch = wallet.send(orders)

    sent = [(message.destination, message.value, message.body_hash) for message in batch.outgoing]
    assert sent == [(order.destination, order.value, order.body.hash.hex()) for order in orders]
    assert {type(result) for result in wait_for_results(wallet, batch)} == {Delivered}


def test_the_largest_jetton_batch_that_fits_is_accepted_and_delivered(network):
    wallet = network.create_wallet(TON="50", USDT="1")
    orders = [
        wallet.build_order(generate_raw_address(), 1, "USDT", comment=f"{n:0123}")
        for n in range(254)
    ]
    count = count_orders_that_fit(orders)
    assert 200 < count < MAX_ORDERS

    found = wait_for_results(wallet, wallet.send(orders[:count]), jetton=True)
    assert [type(result) for result in found] == [Delivered] * count
