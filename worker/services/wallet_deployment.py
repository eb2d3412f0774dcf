"""Deploys a new hot wallet's contract."""

import time

from adapters.postgres.chain import wallet
from adapters.postgres.database import Database
from steps.transfers.wallet_service import WalletService
from worker.jobs.chain.follower import Follower
from workflows.chain.wallet_state import MESSAGE_RESERVE_NANOTONS, WalletState
from workflows.configuration import Configuration
from workflows.errors import ChainUnavailable, WrongState
from workflows.ledger.postings import compute_own_funds
from workflows.money import TON


class WalletDeployment:
    def __init__(
        self,
        configuration: Configuration,
        database: Database,
        wallet_service: WalletService,
        follower: Follower,
    ) -> None:
        self._poll_seconds = configuration.chain.poll_seconds
        self._database = database
        self._wallet_service = wallet_service
        self._follower = follower

    def deploy(self, timeout_seconds: float) -> bool:
        """Deploy the wallet within `timeout_seconds`, or return False if it is deployed already.

        It syncs the history itself, so no worker needs to run.
        """
        deadline = time.monotonic() + timeout_seconds
        state = self._sync_and_read_state()
        if state.deployed:
            return False
        if compute_own_funds(state.books, TON.code) < MESSAGE_RESERVE_NANOTONS:
            raise WrongState(_describe_missing_funds(state), code="treasury_short")
        while not state.deployed:
            if block := state.check_signing_allowed():
                raise WrongState(f"nothing can be signed now: {block.reason}", code=block.reason)
            if time.monotonic() > deadline:
                raise ChainUnavailable(
                    f"the chain has not shown the contract after {timeout_seconds:g} s; "
                    "run this again"
                )
            self._wallet_service.sign_deployment_if_due()
            self._follower.sync_history()  # It broadcasts the signed message.
            time.sleep(self._poll_seconds)
            state = self._sync_and_read_state()
        return True

    def _sync_and_read_state(self) -> WalletState:
        while self._follower.sync_history():
            pass
        return wallet.read_state(self._database)


def _describe_missing_funds(state: WalletState) -> str:
    if quarantined := state.books[TON.code, "quarantine"]:
        return (
            f"the wallet's {TON.format(quarantined)} TON did not come from treasury.funders, so it "
            "is a deposit: start a worker, and assign it to the account `treasury` in review"
        )
    return (
        f"the treasury needs at least {TON.format(MESSAGE_RESERVE_NANOTONS)} TON: send it from "
        "one of treasury.funders to the address that `tonrail wallet show` gives"
    )
