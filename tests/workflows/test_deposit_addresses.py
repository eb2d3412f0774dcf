import base64
from dataclasses import replace

import pytest
from pydantic import ValidationError

from adapters.ton.highload.wallet import HighloadWallet, count_orders_that_fit
from adapters.ton.wallet_v5.wallet import DepositWallet
from tests.support.keys import derive_key_from_seed
from workflows.address import format_friendly_address
from workflows.chain.address_requests import (
    EXTENSION_REQUEST,
    Handover,
    build_consolidation_request,
    build_handover_request,
    build_request_order,
    read_requested_message,
)
from workflows.chain.transactions import Message
from workflows.chain.unknown_transfers import is_consolidation
from workflows.configuration import Configuration
from workflows.deposits.addresses import DepositAccount, derive_index
from workflows.deposits.consolidation import FULL_BATCH_SIZE, count_consolidations_to_start
from workflows.errors import WrongState

HOT_WALLET = HighloadWallet(derive_key_from_seed(bytes(range(32))))
CONTRACT = DepositWallet(derive_key_from_seed(b"\x07" * 32).public, HOT_WALLET.address, 1)
OUTSIDER, JETTON_WALLET = f"0:{'1' * 64}", f"0:{'2' * 64}"


def test_the_address_and_its_request_match_the_reference_vector():
    request = build_consolidation_request(HOT_WALLET.address, 5 * 10**9, None, 1)

    body = build_request_order(CONTRACT.address, request, 1, None).body

    assert (
        format_friendly_address(CONTRACT.address)
        == "UQD8naO4McmX_1uNQxPsgvsfgHlfYQigcHJmCj2x8fQzhu3V"
    )
    assert body.hash.hex() == "219d0dc9994315b966b664495cc76e897bde33870766a431d329e87dfe5687ff"


def test_an_index_depends_on_the_salt_and_on_where_the_names_are_split():
    indexes = {
        derive_index(*arguments)
        for arguments in (("a", "xy", "z"), ("b", "xy", "z"), ("a", "x", "yz"), ("a", "xy", "z", 1))
    }

    assert len(indexes) == 4
    assert all(2**32 < index < 2**63 for index in indexes)


def test_a_full_batch_of_first_jetton_consolidations_fits_one_message():
    orders = []
    for index in range(254):
        contract = replace(CONTRACT, index=index)
        request = build_consolidation_request(HOT_WALLET.address, 10**12, f"0:{index:064x}", index)
        orders.append(
            build_request_order(contract.address, request, index, contract.build_state_init())
        )

    count = count_orders_that_fit(orders)

    assert FULL_BATCH_SIZE <= count < 254
    HOT_WALLET.sign(orders[:count], serial=1, expires_at=10**9, deploy=True)


@pytest.mark.parametrize(
    ("address_request", "extra_value", "expected"),
    [
        (build_consolidation_request(HOT_WALLET.address, 5, None, 1), 0, True),
        (build_consolidation_request(HOT_WALLET.address, 5, JETTON_WALLET, 1), 0, True),
        (build_handover_request(Handover(HOT_WALLET.address, JETTON_WALLET)), 0, True),
        (build_consolidation_request(HOT_WALLET.address, 5, None, 1), 10**9, False),
        (build_consolidation_request(OUTSIDER, 5, None, 1), 0, False),
        (build_consolidation_request(OUTSIDER, 5, JETTON_WALLET, 1), 0, False),
        (build_handover_request(Handover(HOT_WALLET.address, OUTSIDER)), 0, False),
    ],
)
def test_an_unknown_request_is_harmless_only_if_all_stays_with_the_service(
    address_request, extra_value, expected
):
    order = build_request_order(CONTRACT.address, address_request, 1, None)
    body, value = base64.b64encode(order.body.to_boc()).decode(), order.value + extra_value
    message = Message(
        "", HOT_WALLET.address, CONTRACT.address, value, 0, False, EXTENSION_REQUEST, body, ""
    )

    requested = read_requested_message(message, {HOT_WALLET.address, JETTON_WALLET})

    assert bool(requested and is_consolidation(requested, HOT_WALLET.address)) == expected


def test_only_cleared_funds_may_be_consolidated():
    account = DepositAccount(OUTSIDER, OUTSIDER, None, balance=10**9, stray=7, uncleared=10**8)

    assert account.cleared == 899_000_000 - 7
    assert replace(account, master=JETTON_WALLET, stray=0).cleared == 900_000_000
    assert replace(account, uncleared=10**9).cleared == 0


def test_only_full_batches_start_before_the_interval():
    counts = [count_consolidations_to_start(count, is_urgent=False) for count in (199, 450)]

    assert counts == [0, 400]
    assert count_consolidations_to_start(3, is_urgent=True) == 3


def test_the_feature_is_off_by_default_and_its_thresholds_are_validated():
    settings = {"network": "mainnet", "wallet": {"address": OUTSIDER}}
    options = {"recovery_public_key": "0" * 64, "salt": "s" * 16}

    with pytest.raises(WrongState, match="deposit addresses are off"):
        Configuration.model_validate(settings).require_deposit_addresses()
    for table in ({"NOT": "1"}, {"TON": "-1"}):
        with pytest.raises(ValidationError, match=f"consolidate_from.{min(table)}"):
            Configuration.model_validate(
                settings | {"deposit_addresses": options | {"consolidate_from": table}}
            )
