"""Reading holds together with their operations, as an operator must see them before deciding."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from adapters.postgres.compliance import holds
from adapters.postgres.database import Database
from adapters.postgres.reporting import overview
from worker.services.operations import OperationService
from worker.services.paging import Page, check_limit
from worker.services.review_context import ReviewContext, load_contexts
from workflows.access import STAFF_ROLES, Caller
from workflows.compliance.amount_filter import build_amount_ranges
from workflows.compliance.holds import OpenHold
from workflows.configuration import Configuration
from workflows.engine.definitions import Definition
from workflows.errors import NotFound
from workflows.operations.models import Operation
from workflows.validation import check_name


@dataclass(frozen=True, slots=True)
class Review:
    operation: Operation
    hold_id: str | None
    """The hold that was named or shown. An action is refused if another hold has replaced it."""
    hold: OpenHold | None
    """That hold, if it is open."""
    context: ReviewContext


class ReviewQueueService:
    def __init__(
        self,
        configuration: Configuration,
        database: Database,
        operations: OperationService,
        definitions: Mapping[str, Definition],
    ) -> None:
        self._currencies, self._definitions = configuration.currencies, definitions
        self._database, self._operations = database, operations

    def get_hold(self, caller: Caller, operation_id: str) -> OpenHold | None:
        caller.require_role(*STAFF_ROLES)
        return holds.get_open_hold(self._database, check_name(operation_id, "id"))

    def count_holds(self, caller: Caller, max_count: int) -> int:
        caller.require_role(*STAFF_ROLES)
        return overview.count_open_holds(self._database, max_count)

    def list_reasons(self, caller: Caller) -> list[str]:
        """List the reasons for which operations are held now."""
        caller.require_role(*STAFF_ROLES)
        return holds.list_open_reasons(self._database)

    def list_holds(
        self,
        caller: Caller,
        *,
        reason: str | None = None,
        owner: str | None = None,
        currency: str | None = None,
        min_amount: str | None = None,
        max_amount: str | None = None,
        cursor: str | None = None,
        limit: int = 100,
    ) -> Page[OpenHold]:
        """List open holds, oldest first. `owner` is an account or a customer.

        The amounts are inclusive. Without `currency`, they apply to each currency's own unit.
        """
        caller.require_role(*STAFF_ROLES)
        found = holds.list_open_holds(
            self._database,
            check_limit(limit) + 1,
            after=cursor and check_name(cursor, "cursor"),
            reason=check_name(reason, "reason") if reason else None,
            # An empty filter, as from an unset shell variable, must not mean "all".
            owner=None if owner is None else check_name(owner, "owner"),
            amount_ranges=build_amount_ranges(self._currencies, currency, min_amount, max_amount),
        )
        return Page.from_items(found, limit)

    def list_reviews(
        self,
        caller: Caller,
        reason: str | None,
        owner: str | None,
        action: str | None = None,
        limit: int = 100,
        **filters: str | None,
    ) -> Page[Review]:
        """Return the page that `list_holds` selects, with each hold's operation.

        With `action`, the holds to which `caller` cannot apply it are omitted, so any page may
        have fewer than `limit` items.
        """
        page = self.list_holds(
            caller,
            reason=None if reason is None else check_name(reason, "held-for"),
            owner=None if owner is None else check_name(owner, "of"),
            limit=limit,
            **filters,
        )
        selected = [
            hold for hold in page.items if action is None or _can_apply(hold, action, caller.name)
        ]
        return Page(self.build_reviews(caller, selected), page.next)

    def build_reviews(self, caller: Caller, open_holds: Sequence[OpenHold]) -> list[Review]:
        """Load the operation and the context of each of `open_holds`."""
        operations = self._operations.get_by_ids(caller, [hold.operation_id for hold in open_holds])
        contexts = self.get_contexts(caller, operations.values())
        return [
            Review(operations[hold.operation_id], hold.id, hold, contexts[hold.operation_id])
            for hold in open_holds
        ]

    def get_contexts(
        self, caller: Caller, operations: Collection[Operation]
    ) -> dict[str, ReviewContext]:
        caller.require_role(*STAFF_ROLES)
        return load_contexts(self._database, self._definitions, operations)

    def get_reviews(self, caller: Caller, ids: Sequence[str]) -> list[Review]:
        """Return a review for each hold id or operation id. One unknown id refuses them all."""
        caller.require_role(*STAFF_ROLES)
        unique_ids = list(dict.fromkeys(check_name(id_, "id") for id_ in ids))
        operation_ids = holds.get_operation_ids(self._database, unique_ids)
        operations = self._operations.get_by_ids(
            caller, [operation_ids.get(id_, id_) for id_ in unique_ids]
        )
        reviews, contexts = [], self.get_contexts(caller, operations.values())
        for id_ in unique_ids:
            operation = operations.get(operation_ids.get(id_, id_))
            if operation is None:
                raise NotFound(f"no hold or operation has the id {id_!r}")
            hold_id = id_ if id_ in operation_ids else operation.hold_id
            hold = self.get_hold(caller, operation.id)
            open_hold = hold if hold and hold.id == hold_id else None
            reviews.append(Review(operation, hold_id, open_hold, contexts[operation.id]))
        return reviews


def _can_apply(hold: OpenHold, action: str, operator_name: str) -> bool:
    return action in hold.actions and not (
        action == "approve" and operator_name in hold.approved_by
    )
