"""The Python interface for producers."""

from collections.abc import Collection, Iterable
from typing import Any

from tonrail.sdk.reader import Environment, Reader, open_container
from tonrail_client.requests import BuiltInRequests
from worker.services.accounts import DepositDetails
from worker.services.deposit_addresses import DepositAddressDetails
from worker.services.previews import Preview
from worker.services.submission import Submission
from workflows.access import Caller
from workflows.errors import Refusal
from workflows.operations.models import Operation
from workflows.swaps.quotes import Quote


class Client(Reader, BuiltInRequests[Operation, Quote]):
    """A call raises `Refusal` if nothing was done, and `Unavailable` if that is not known.

    After `Unavailable`, send the same request again under the same key.
    """

    def __init__(self, environment: Environment = None) -> None:
        super().__init__(open_container(environment), Caller("producer", "producer"))

    def submit(self, kind: str, request: dict[str, Any], *, key: str) -> Operation:
        return self.container.submissions.submit(self.caller, Submission(kind, key, request))

    def submit_many(self, submissions: Iterable[Submission]) -> list[Operation | Refusal]:
        """Submit bulk work, which yields to single requests. Each submission has its own result."""
        return list(self.container.submissions.submit_many(self.caller, submissions))

    def _create_quote(self, request: dict[str, Any]) -> Quote:
        return self.container.quotes.create_quote(self.caller, request)

    def send_signal(
        self, operation_id: str, name: str, payload: dict[str, Any] | None = None
    ) -> Operation:
        """Send the signal `name`, whose `payload` becomes the output of its `signal.wait` step."""
        return self.container.waits.send_signal(self.caller, operation_id, name, payload)

    def preview(self, kind: str, request: dict[str, Any]) -> Preview:
        """Validate `request` and compute its fee, without storing anything."""
        return self.container.previews.preview_request(self.caller, kind, request)

    def cancel(self, operation_id: str, reason: str) -> Operation:
        """Cancel the operation. Raises `WrongState` once its transfer is signed."""
        return self.container.cancellations.cancel_operation(self.caller, operation_id, reason)

    def get_deposit_details(
        self, account: str, customer: str | None = None, comment: str | None = None
    ) -> DepositDetails:
        """Return the address to pay and the comment to give. Both are the same on every call."""
        return self.container.accounts.get_deposit_details(self.caller, account, customer, comment)

    def get_deposit_address(
        self, account: str, customer: str | None = None
    ) -> DepositAddressDetails:
        """Return the customer's own address, which needs no comment."""
        return self.container.deposit_addresses.get_or_issue_address(self.caller, account, customer)

    def count_unscreened(self, addresses: Collection[str]) -> int:
        """Count the `addresses` with no fresh screening, each of which costs a paid call."""
        return self.container.screenings.count_unscreened(addresses)
