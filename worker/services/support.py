"""What support staff need to answer a customer: search, and everything about one operation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from adapters.postgres.chain import transfer_attempts
from adapters.postgres.database import Database
from adapters.postgres.reporting import search
from adapters.ton.toncenter.client import Toncenter
from worker.services.operations import OperationService
from worker.services.paging import Page, check_limit
from workflows.access import STAFF_ROLES, Caller
from workflows.chain.transfers import TransferAttempt
from workflows.errors import InvalidRequest, Refusal, Unavailable
from workflows.operations.models import Operation
from workflows.search_terms import find_address_error, list_related_hashes, parse_hash, parse_link
from workflows.validation import check_name

MAX_SEARCH_LENGTH = 1000


@dataclass(frozen=True, slots=True)
class SearchResult:
    operations: Page[Operation]
    accounts: list[str]
    warning: str | None
    """Why nothing was found, if the text is a mistyped address or Toncenter gave no answer."""


class SupportService:
    def __init__(
        self, database: Database, operations: OperationService, get_chain: Callable[[], Toncenter]
    ) -> None:
        self._database, self._operations, self._get_chain = database, operations, get_chain

    def search(self, caller: Caller, text: str, cursor: str | None, limit: int) -> SearchResult:
        """Find the operations and accounts that `text` names, newest operation first.

        A hash that is not stored is looked up in Toncenter, and matched through its trace.
        """
        caller.require_role(*STAFF_ROLES)
        if len(text) > MAX_SEARCH_LENGTH:
            cause = f"a search can be {MAX_SEARCH_LENGTH} characters at most, not {len(text)}"
            raise InvalidRequest(cause)
        text, warning = text.replace("\0", "").strip(), None
        find_ids = partial(
            search.search_operation_ids,
            self._database,
            limit=check_limit(limit) + 1,
            before=check_name(cursor, "cursor") if cursor else None,
        )
        accounts, ids = search.search_accounts(self._database, text), find_ids(text)
        if not ids and (link_target := parse_link(text)):
            text, ids = link_target, find_ids(link_target)
        if not ids and (hash_ := parse_hash(text)):
            try:
                trace = self._get_chain().find_trace(hash_)
            except (Unavailable, Refusal) as error:
                warning = f"only stored hashes were searched, not whole traces: {error}"
            else:
                ids = find_ids(text, related_hashes=list_related_hashes(trace, hash_))
        if not (ids or accounts) and (address_error := find_address_error(text)):
            warning = f"this looks like a mistyped address ({address_error})"
        found = self._operations.get_by_ids(caller, ids)
        page: Page[Operation] = Page.from_items([found[id_] for id_ in ids], limit)
        return SearchResult(page, accounts, warning)

    def is_known_account(self, caller: Caller, name: str) -> bool:
        """Return whether `name` is an account with a balance, a deposit comment or an operation."""
        caller.require_role(*STAFF_ROLES)
        return name in search.search_accounts(self._database, check_name(name, "name")) or bool(
            self._operations.list_operations(caller, account=name, limit=1).items
        )

    def get_attempt_count(self, caller: Caller, operation_id: str) -> int:
        """Return the number of attempts at the current step, or 0 if the operation has ended."""
        caller.require_role(*STAFF_ROLES)
        return search.get_attempt_count(self._database, operation_id)

    def list_transfer_attempts(self, caller: Caller, operation_id: str) -> list[TransferAttempt]:
        caller.require_role(*STAFF_ROLES)
        return transfer_attempts.list_attempts(self._database, operation_id)

    def find_return(self, caller: Caller, deposit_id: str) -> Operation | None:
        """Return the operation that sends this deposit back, unless none does or it failed."""
        caller.require_role(*STAFF_ROLES)
        ids = search.find_by_consumed_resource(self._database, deposit_id)
        return next(iter(self._operations.get_by_ids(caller, ids).values()), None)
