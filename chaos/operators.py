"""Decides holds as operators, after first attempting what P13 forbids."""

import random
import threading
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from chaos.interfaces import NoResponseError, call_sdk
from chaos.invariants.observed_state import get_currency_and_amount
from chaos.plan import STOLEN_KEY_ACCOUNT, LoadPlan, PlannedRequest
from chaos.response_log import ResponseLog
from tonrail import Operator, Unavailable
from workflows.access import Caller
from workflows.chain.wallets import RetiredStatus
from workflows.compliance.holds import HoldAction, OpenHold

ADMINISTRATOR = Caller("chaos", "administrator")
REVIEWED_REASONS = ("review_required", "assignment_review", "approval_revoked", "repeated_failures")
"""Operators decide every hold that has one of these reasons."""

_REVIEWS_PER_REVOCATION = 4
_HOLDS_PER_PASS = 200
_UNASSIGNED_DEPOSITS_QUERY = """
    SELECT holds.id, holds.reason, operation_id, currency, amount
    FROM holds JOIN operations ON operations.id = operation_id
    WHERE closed_at IS NULL AND holds.reason IN ('unknown_comment', 'stolen_wallet')"""
_LONG_DELAYS_QUERY = """
    SELECT id, key FROM waits JOIN runs ON runs.id = operation_id JOIN operations USING (id)
    WHERE subject = 'delay' AND NOT is_ended_early AND expires_at > now() + interval '1 hour'"""
_HELD_FILES_QUERY = """
    SELECT DISTINCT payout_files.id, batch, approved_by
    FROM holds JOIN payout_rows USING (operation_id) JOIN payout_files ON payout_files.id = file_id
    WHERE closed_at IS NULL AND holds.reason = 'batch_review'"""


def list_assignable_deposits(plan: LoadPlan, reason: str) -> list[PlannedRequest]:
    """Return the deposits that an operator assigns if they are held for `reason`."""
    deposits = [planned for planned in plan.requests if planned.kind == "deposit"]
    if reason == "stolen_wallet":
        return [planned for planned in deposits if planned.variant != "unknown_comment"]
    return [planned for planned in deposits if planned.variant == "claimed"]


class Operators:
    def __init__(
        self, variables: Mapping[str, str], plan: LoadPlan, response_log: ResponseLog
    ) -> None:
        self._plan, self._response_log = plan, response_log
        self.first_operator = Operator(variables["TONRAIL_OPERATOR_KEY"], variables)
        self._container = self.first_operator.container
        self._first = self.first_operator.caller
        self._second = self._container.access.authenticate_staff(
            variables["TONRAIL_SECOND_OPERATOR_KEY"]
        )
        self._first_with_other_key = self._create_operator_key(self._first.name)
        self._review_count = 0
        self.review_lock = threading.Lock()
        """Held during each pass over the holds."""

    def close(self) -> None:
        self.first_operator.close()

    def review_holds(self) -> None:
        """Decide the held operations and payout files, assign deposits, and end long delays."""
        with self.review_lock, suppress(Unavailable, NoResponseError):
            for reason in REVIEWED_REASONS:
                for hold in self.first_operator.list_holds(
                    reason=reason, limit=_HOLDS_PER_PASS
                ).items:
                    self._review_hold(hold)
            self._assign_deposits()
            self._review_payout_files()
            self._end_long_delays()

    def cancel_operation(self, key: str, operation_id: str) -> None:
        self._response_log.decisions[key].add("cancel")
        reply = call_sdk(self.first_operator.cancel, operation_id, "the key was stolen")
        self._response_log.record_response(key, "cancel", "python", reply)

    def rotate_wallet(self, address: str, old_status: RetiredStatus) -> bool:
        """Approve `address` twice as one operator, which must not suffice, then as another.

        Return False if a fault prevented an answer.
        """
        approve_rotation = self._container.rotations.approve_rotation
        with suppress(NoResponseError):
            for caller in (self._first, self._first_with_other_key, self._second):
                call_sdk(approve_rotation, caller, address, "planned", old_status)
            return True
        return False

    def _review_hold(self, hold: OpenHold) -> None:
        operation = self.first_operator.get(hold.operation_id)
        key = operation.key
        if operation.kind == "withdrawal" and hold.reason == "review_required":
            is_rejected = random.Random(f"{key} {self._plan.seed}").random() < 0.2
            if is_rejected or operation.account == STOLEN_KEY_ACCOUNT:
                self._apply_action(self._first, "reject", key, hold)
                return
            self._review_count += 1
            if not hold.approved_by and self._review_count % _REVIEWS_PER_REVOCATION == 1:
                self._approve_with_revoked_key(
                    partial(self._apply_action, action="approve", key=key, hold=hold)
                )
                self._apply_action(self._second, "approve", key, hold)
        if hold.reason == "repeated_failures":  # A large campaign has thousands of these.
            self._apply_action(self._first, "approve", key, hold)
            return
        # The first operator, who assigns the deposits, tries to release everything alone.
        for caller in (self._first, self._first_with_other_key, self._second):
            self._apply_action(caller, "approve", key, hold)

    def _approve_with_revoked_key(self, approve: Callable[[Caller], object]) -> None:
        """Call `approve` as a new operator, revoke their key, and call it again with that key."""
        caller = self._create_operator_key(f"former-{uuid.uuid4().hex[:8]}")
        approve(caller)
        self._container.access.revoke_keys(ADMINISTRATOR, caller.name)
        approve(caller)

    def _assign_deposits(self) -> None:
        accounts = {
            (reason, *get_currency_and_amount(planned)): planned.fields["account"]
            for reason in ("unknown_comment", "stolen_wallet")
            for planned in list_assignable_deposits(self._plan, reason)
        }
        operator = self.first_operator
        for row in self._container.database.fetch_rows(_UNASSIGNED_DEPOSITS_QUERY):
            if account := accounts.get((row.reason, row.currency, int(row.amount))):
                call_sdk(operator.assign, row.operation_id, row.id, "proof seen", account)

    def _review_payout_files(self) -> None:
        """Approve or cancel each file that has a held row. Its other rows may still be running."""
        batches = self._container.batches
        for file in self._container.database.fetch_rows(_HELD_FILES_QUERY):
            rows = next(call.requests for call in self._plan.calls if call.batch == file.batch)
            if rows[0].variant == "cancelled_file":
                for planned in rows:
                    self._response_log.decisions[planned.key].add("cancel")
                call_sdk(batches.cancel_batch, self._first, file.batch, "wrong month")
                continue
            approve = partial(
                call_sdk, batches.approve_file, batch=file.batch, file_id=file.id, reason="seen"
            )
            if not file.approved_by:
                self._approve_with_revoked_key(approve)
            for caller in (self._first, self._first_with_other_key, self._second):
                approve(caller)

    def _end_long_delays(self) -> None:
        for row in self._container.database.fetch_rows(_LONG_DELAYS_QUERY):
            reply = call_sdk(self.first_operator.end_delay, row.id, "confirmed by phone")
            self._response_log.record_response(row.key, "end_delay", "python", reply)

    def _apply_action(self, caller: Caller, action: HoldAction, key: str, hold: OpenHold) -> None:
        self._response_log.decisions[key].add(caller.name if action == "approve" else action)
        reply = call_sdk(
            self._container.holds.apply_action, caller, action, hold.operation_id, hold.id, "seen"
        )
        self._response_log.record_response(key, action, "python", reply)

    def _create_operator_key(self, name: str) -> Caller:
        access = self._container.access
        return access.authenticate_staff(access.create_key(ADMINISTRATOR, name, "operator"))
