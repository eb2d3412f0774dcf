"""Values for unit tests of the chain rules."""

from collections import Counter
from dataclasses import replace

from workflows.chain.wallet_state import WalletState
from workflows.chain.wallets import Wallet
from workflows.engine.plans import Plan, PlannedStep
from workflows.engine.run import Run
from workflows.identifiers import generate_id
from workflows.money import TON

COIN = 10**9


def build_run(**changes):
    """Return a withdrawal of 1 TON at `ton.send`, with `changes` applied."""
    run = Run(
        id=generate_id("op"),
        plan=Plan("withdrawal", TON, (PlannedStep("ton.send", {}),)),
        position=0,
        epoch=1,
        bulk=False,
        attempt=1,
        errors=0,
        expired_lease_count=0,
        waiting_for=None,
        outputs={},
        approved=[],
        status="pending",
        reason=None,
        account="alice",
        book="available",
        customer="alice",
        address="recipient",
        amount=COIN,
        request={},
    )
    return replace(run, **changes)


def build_wallet_state(**changes):
    """Return a wallet that may sign and holds 100 TON of its own, with `changes` applied."""
    state = WalletState(
        now=1000,
        serial=1,
        pause_reason=None,
        catch_up_until=None,
        has_unknown_transfers=False,
        addresses={"TON": "hot", "USDT": "jettons"},
        wallet=Wallet(1, "hot", "active"),
        active_address="hot",
        own_addresses=frozenset({"hot", "jettons"}),
        deployed=True,
        followed_at=999,
        messages=[],
        has_shortfall=False,
        books=Counter({("TON", "wallet"): -100 * COIN, ("TON", "treasury"): 100 * COIN}),
    )
    return replace(state, **changes)
