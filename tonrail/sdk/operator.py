"""The Python interface for operators. Every action is recorded under the name of the key."""

from adapters.postgres.compliance.audit import AuditRecord
from tonrail.sdk.reader import Environment, Reader, open_container
from worker.services.paging import Page
from worker.services.reclaims import ReclaimSource
from worker.services.sweeps import SweepSource
from workflows.access import Caller
from workflows.chain.wallets import RetiredStatus
from workflows.compliance.holds import HoldAction, OpenHold
from workflows.operations.models import Operation


class Operator(Reader):
    def __init__(self, key: str | None = None, environment: Environment = None) -> None:
        """`key` is an operator's or a viewer's API key; by default, `TONRAIL_OPERATOR_KEY`."""
        container = open_container(environment)
        self._key = key or container.settings.require("OPERATOR_KEY")
        super().__init__(container, container.access.authenticate_staff(self._key))

    def _authenticate(self) -> Caller:
        """Check the key again before an action, since it may have been revoked meanwhile."""
        return self.container.access.authenticate_staff(self._key)

    def get_hold(self, operation_id: str) -> OpenHold | None:
        return self.container.review_queue.get_hold(self.caller, operation_id)

    def list_holds(
        self, *, reason: str | None = None, cursor: str | None = None, limit: int = 100
    ) -> Page[OpenHold]:
        """List open holds, oldest first."""
        return self.container.review_queue.list_holds(
            self.caller, reason=reason, cursor=cursor, limit=limit
        )

    def list_audit_records(
        self, *subjects: str, cursor: str | None = None, limit: int = 100
    ) -> Page[AuditRecord]:
        """List the records about `subjects` (operation ids, addresses, customers), newest first."""
        return self.container.audit_trail.list_records(
            self.caller, subjects, cursor=cursor, limit=limit
        )

    def approve(self, operation_id: str, hold_id: str, reason: str) -> Operation:
        return self.apply_hold_action("approve", operation_id, hold_id, reason)

    def reject(self, operation_id: str, hold_id: str, reason: str) -> Operation:
        return self.apply_hold_action("reject", operation_id, hold_id, reason)

    def retry(self, operation_id: str, hold_id: str, reason: str) -> Operation:
        return self.apply_hold_action("retry", operation_id, hold_id, reason)

    def rescreen(self, operation_id: str, hold_id: str, reason: str) -> Operation:
        """Buy a new screening of the operation's address, and apply the policy to it."""
        return self.apply_hold_action("rescreen", operation_id, hold_id, reason)

    def apply_hold_action(
        self, action: HoldAction, operation_id: str, hold_id: str, reason: str
    ) -> Operation:
        return self.container.holds.apply_action(
            self._authenticate(), action, operation_id, hold_id, reason
        )

    def assign(
        self,
        operation_id: str,
        hold_id: str,
        reason: str,
        account: str,
        customer: str | None = None,
        new_account: bool = False,
    ) -> Operation:
        """Make `account` and `customer` the owner of a deposit that has no known comment."""
        return self.container.holds.assign_deposit(
            self._authenticate(), operation_id, hold_id, reason, account, customer, new_account
        )

    def cancel(self, operation_id: str, reason: str) -> Operation:
        return self.container.cancellations.cancel_operation(
            self._authenticate(), operation_id, reason
        )

    def end_delay(self, operation_id: str, reason: str) -> Operation:
        return self.container.waits.end_delay(self._authenticate(), operation_id, reason)

    def return_deposit(
        self,
        deposit_id: str,
        address: str,
        reason: str,
        comment: str | None = None,
        hold_id: str | None = None,
    ) -> Operation:
        """Start sending an uncredited deposit to `address`. Two operators must then approve."""
        return self.container.deposit_returns.return_deposit(
            self._authenticate(), deposit_id, address, reason, comment, hold_id
        )

    def freeze(self, customer: str, reason: str) -> None:
        """Stop the withdrawals, swaps and transfers of a customer, or of a whole account."""
        self.container.freezes.freeze(self._authenticate(), customer, reason)

    def unfreeze(self, customer: str, reason: str) -> None:
        self.container.freezes.unfreeze(self._authenticate(), customer, reason)

    def sweep(
        self,
        *,
        key: str,
        source: SweepSource,
        currency: str,
        amount: str,
        address: str,
        reason: str,
        comment: str | None = None,
    ) -> Operation:
        """Start moving `fees` or `excess` funds to a cold address. Two operators must approve."""
        payment = {"currency": currency, "amount": amount, "address": address, "comment": comment}
        return self.container.sweeps.start_sweep(self._authenticate(), key, source, payment, reason)

    def reclaim(self, *, key: str, source: ReclaimSource, currency: str, reason: str) -> Operation:
        """Start moving `stray` TON or `dust` to the treasury. Two operators must approve."""
        return self.container.reclaims.start_reclaim(
            self._authenticate(), key, source, currency, reason
        )

    def pause(self, reason: str) -> None:
        """Stop signing. A message that is signed already may still be executed."""
        self.container.signing_pause.pause(self._authenticate(), reason)

    def resume(self, reason: str) -> None:
        self.container.signing_pause.resume(self._authenticate(), reason)

    def rotate_wallet(
        self, address: str, reason: str, old_status: RetiredStatus = "retired"
    ) -> bool:
        """Approve making wallet `address` active. Return whether this was the second approval."""
        rotations = self.container.rotations
        return rotations.approve_rotation(self._authenticate(), address, reason, old_status).is_done
