"""Each shape that a payout's trace can take. The adapters' tests meet the real contracts."""

from dataclasses import replace

import pytest

from tests.support.recordings import build_trace, load_mainnet_traces
from workflows.chain.bodies import INTERNAL_TRANSFER, JETTON_TRANSFER
from workflows.chain.delivery import trace_withdrawal
from workflows.chain.results import Delivered, Returned, Stranded
from workflows.chain.transactions import ChainTransaction, Message

OK, FAILS, BOUNCES = "succeeds", "fails", "bounces"


def build_path(*hops):
    """Transactions named "0", "1", ..., each started by the only message of the one before."""
    transactions, source, bounced = [], "hot", False
    for number, (account, result) in enumerate(hops):
        opcode = 0xFFFFFFFF if bounced else INTERNAL_TRANSFER
        message = Message(f"m{number}", source, account, 100 - number, 0, bounced, opcode, "", "")
        if transactions:
            transactions[-1] = replace(transactions[-1], outgoing=(message,))
        source, bounced = account, result == BOUNCES
        transactions.append(
            ChainTransaction(
                account, str(number), 0, 0, 0, "", "", 0, result == OK, bounced, True, message, ()
            )
        )
    return transactions


REFUSED = ("ours", OK), ("theirs", BOUNCES)
CASES = {
    "TON accepted": (False, [("them", OK)], Delivered("0")),
    "TON kept by an aborted transaction": (False, [("them", FAILS)], Delivered("0")),
    "TON sent back by choice": (False, [("them", OK), ("hot", OK)], Delivered("0")),
    "TON bounced": (False, [("them", BOUNCES), ("hot", OK)], Returned("1", "bounced", 99)),
    "TON bounced elsewhere": (False, [("them", BOUNCES), ("other", OK)], Stranded("0")),
    "jettons accepted": (True, [("ours", OK), ("theirs", OK)], Delivered("1")),
    "ours bounces": (True, [("ours", BOUNCES), ("hot", OK)], Returned("1", "bounced", 99)),
    "ours cannot bounce": (True, [("ours", FAILS)], Returned("0", "bounced", 0)),
    "ours sends nothing": (True, [("ours", OK)], Stranded("0")),
    "theirs cannot bounce": (True, [("ours", OK), ("theirs", FAILS)], Stranded("1")),
    "theirs bounces": (True, [*REFUSED, ("ours", OK)], Returned("2", "recipient_refused", 0)),
    "ours fails on the bounce": (True, [*REFUSED, ("ours", FAILS)], Stranded("2")),
}


@pytest.mark.parametrize(("jetton", "hops", "result"), CASES.values(), ids=CASES)
def test_a_payout_ends_at_its_deciding_transaction_and_no_sooner(jetton, hops, result):
    transactions = build_path(*hops)
    for known in range(len(transactions) + 1):
        found = trace_withdrawal(
            "m0", build_trace(transactions[:known]), hot_wallet="hot", jetton=jetton
        )
        assert found == (result if known > int(result.transaction_hash) else None)


def test_mainnet_jetton_transfers_are_delivered_at_the_receiving_jetton_wallet():
    checked = 0
    for transactions in load_mainnet_traces():
        receivers = {
            one.hash: one
            for one in transactions
            if one.incoming.opcode == INTERNAL_TRANSFER and one.succeeded
        }
        for first in transactions:
            request = first.incoming
            if request.opcode == JETTON_TRANSFER and any(
                one.incoming in first.outgoing for one in receivers.values()
            ):
                trace = build_trace(transactions)
                result = trace_withdrawal(
                    request.hash, trace, hot_wallet=request.source, jetton=True
                )
                assert isinstance(result, Delivered)
                assert receivers[result.transaction_hash].incoming.source == first.account
                checked += 1
    assert checked > 30
