"""Inspecting, retrying and replaying webhook deliveries."""

from collections.abc import Sequence
from datetime import datetime

from adapters.postgres.compliance import audit
from adapters.postgres.database import Database
from adapters.postgres.events import webhooks
from adapters.postgres.events.webhooks import EndpointState as EndpointState
from worker.services.operations import OperationService
from workflows.access import STAFF_ROLES, Caller
from workflows.configuration import WebhookEndpoint
from workflows.errors import NotFound, WrongState


class WebhookService:
    def __init__(
        self, database: Database, operations: OperationService, endpoints: Sequence[WebhookEndpoint]
    ) -> None:
        self._database, self._operations = database, operations
        self._endpoints = {endpoint.name: endpoint for endpoint in endpoints}

    def list_states(self, caller: Caller) -> list[EndpointState]:
        caller.require_role("metrics", *STAFF_ROLES)
        return webhooks.get_endpoint_states(self._database, self._endpoints)

    def retry_deliveries(self, caller: Caller, name: str) -> int:
        """Make every failed delivery of the endpoint `name` due now, and return their count."""
        caller.require_role("operator", "administrator")
        self._get_queued_sequence(name)
        with self._database.transaction() as transaction:
            count = webhooks.retry_deliveries(transaction, name)
            audit.record_action(
                transaction, caller.name, "retry_webhooks", f"webhooks.{name}", count=count
            )
        return count

    def replay_events(
        self, caller: Caller, name: str, since: datetime | None, operation_id: str | None
    ) -> int:
        """Queue past events for the endpoint `name` again, and return their count."""
        caller.require_role("operator", "administrator")
        last_sequence = self._get_queued_sequence(name)
        if operation_id is not None:
            operation_id = self._operations.get_operation(caller, operation_id).id
        filters = {"since": since, "operation": operation_id}
        audit.record_action(
            self._database, caller.name, "replay_webhooks", f"webhooks.{name}", **filters
        )
        return webhooks.replay_events(
            self._database, self._endpoints[name], last_sequence, since, operation_id
        )

    def _get_queued_sequence(self, name: str) -> int:
        if name not in self._endpoints:
            configured = ", ".join(self._endpoints) or "none"
            raise NotFound(f"there is no endpoint {name!r}; there are: {configured}")
        sequence = webhooks.get_queued_sequence(self._database, name)
        if sequence is None:
            raise WrongState(f"no worker has started with the endpoint {name!r} yet")
        return sequence
