"""Replaces the active wallet with another, once two operators have asked for the same change."""

from collections import Counter
from dataclasses import dataclass

from adapters.postgres.access import api_keys
from adapters.postgres.chain import (
    chain_history,
    hot_wallets,
    restore_evidence,
    wallet,
    wallet_moves,
)
from adapters.postgres.compliance import audit
from adapters.postgres.database import Database, Transaction
from adapters.postgres.engine import runs
from worker.jobs.chain.lost_funds import post_lost_funds
from worker.jobs.chain.move_intake import MoveIntake
from workflows.access import STAFF_ROLES, Caller
from workflows.address import Address
from workflows.chain.wallets import RetiredStatus, Wallet, check_rotation
from workflows.errors import Forbidden, InvalidRequest, WrongState
from workflows.validation import check_reason

_REQUIRED_APPROVALS = 2


@dataclass(frozen=True, slots=True)
class Rotation:
    old_address: str
    new_address: str
    old_status: RetiredStatus
    approved_by: list[str]
    is_done: bool


class WalletRotationService:
    def __init__(self, database: Database, move_intake: MoveIntake) -> None:
        self._database, self._move_intake = database, move_intake

    def list_wallets(self, caller: Caller) -> dict[Wallet, Counter[str]]:
        """Return each wallet, oldest first, with the ledger's balances by currency code."""
        caller.require_role(*STAFF_ROLES)
        return {
            listed: hot_wallets.get_balances(self._database, listed.id)
            for listed in hot_wallets.list_wallets(self._database)
        }

    def approve_rotation(
        self,
        caller: Caller,
        new_address: str,
        reason: str,
        old_status: RetiredStatus = "retired",
        old_address: str | None = None,
    ) -> Rotation:
        """Approve making `new_address` active, and do so on the second operator's approval.

        `old_address` defaults to the active wallet. Only a wallet whose key a signing worker has
        loaded can become active, so operators cannot send the funds to an address of their own.
        """
        caller.require_role("operator")
        reason = check_reason(reason)
        with self._database.transaction() as transaction:
            if not api_keys.lock_active_key(transaction, caller.key_id):
                raise Forbidden(f"the key of {caller.name} has been revoked")
            chain_history.lock_processing(transaction)  # It records evidence by wallet status.
            wallet.lock_wallet_row(transaction, ())
            new = _find_wallet(transaction, new_address, "address")
            old = _find_wallet(
                transaction,
                old_address or hot_wallets.get_active_address(transaction),
                "old_address",
            )
            if old == new and old_address is None:
                raise WrongState(f"wallet {new.address} is active already", code="already_rotated")
            check_rotation(old, new, old_status)
            approvers = hot_wallets.add_approval(transaction, old, new, old_status, caller.name)
            record = {"old": old.address, "new": new.address, "old_status": old_status}
            audit.record_action(
                transaction, caller.name, "approve_rotation", "wallet", reason=reason, **record
            )
            if is_done := len(approvers) >= _REQUIRED_APPROVALS:
                self._rotate_wallets(transaction, old, new, old_status)
                audit.record_action(
                    transaction, caller.name, "rotate", "wallet", approved_by=approvers, **record
                )
        return Rotation(old.address, new.address, old_status, approvers, is_done)

    def _rotate_wallets(
        self, transaction: Transaction, old: Wallet, new: Wallet, old_status: RetiredStatus
    ) -> None:
        hot_wallets.rotate_wallets(transaction, old, new, old_status)
        if old_status == "stolen":
            restore_evidence.close_unknown_message_evidence(transaction, old.id)
        self._move_intake.start_moves(transaction)
        post_lost_funds(transaction)
        runs.mark_runs_due(transaction, wallet_moves.list_operation_ids(transaction))
        runs.mark_waiting_runs_due(transaction, "signer_unavailable", "restore_detected")


def _find_wallet(transaction: Transaction, address: str, field: str) -> Wallet:
    try:
        raw_address = Address.parse(address).raw
    except ValueError as error:
        raise InvalidRequest(str(error), field=field) from None
    for candidate in hot_wallets.list_wallets(transaction):
        if candidate.address == raw_address:
            return candidate
    raise WrongState(
        f"no signing worker has had the key of {raw_address}: add it to TONRAIL_WALLET_SIGNERS, "
        "and restart those workers",
        field=field,
        code="unknown_wallet",
    )
