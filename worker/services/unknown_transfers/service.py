"""The operators' use cases for unknown transfers."""

from collections.abc import Mapping
from itertools import batched

from adapters.dex.venue import Venue
from adapters.postgres.chain import unknown_transfers, wallet, wallet_messages
from adapters.postgres.database import Database
from adapters.postgres.engine import runs
from adapters.ton.source import ChainSource
from worker.services.unknown_transfers import binding, write_offs
from worker.services.unknown_transfers.matching import TransferMatcher, UnknownTransferMatch
from workflows.access import Caller
from workflows.configuration import Configuration
from workflows.errors import WrongState
from workflows.money import Currency

_MAX_BINDINGS_PER_COMMIT = 500


class UnknownTransferService:
    def __init__(
        self,
        configuration: Configuration,
        database: Database,
        chain: ChainSource,
        venues: Mapping[str, Venue],
    ) -> None:
        self._currencies = configuration.currencies
        self._database = database
        self._chain = chain
        self._matcher = TransferMatcher(configuration, database, venues)

    def count_open(self) -> int:
        return unknown_transfers.count_unresolved(self._database)

    def is_history_synced(self) -> bool:
        """Return whether the follower has caught up. If not, it may find more transfers.

        The follower stores a pending batch before it is caught up, and then the batch's transfers.
        So the reads are in that order, and callers must read the transfers afterwards.
        """
        state = wallet.read_state(self._database)
        if state.catch_up_until is not None or state.check_follower_lag() is not None:
            return False
        return not wallet_messages.has_pending_unknown_batch(self._database)

    def list_open(self) -> list[UnknownTransferMatch]:
        """Return the unresolved transfers in chain order, each with its matching runs."""
        return self._matcher.match_unsigned_runs(unknown_transfers.list_unresolved(self._database))

    def bind(self, caller: Caller, pairs: Mapping[str, str], reason: str) -> None:
        """Bind all `pairs` of message hash and operation id, or none of them."""
        caller.require_role("operator")
        candidate_runs = runs.get_runs(self._database, set(pairs.values()))
        transfers = self._matcher.match_runs(self._matcher.require_rows(pairs), candidate_runs)
        with self._database.transaction() as transaction:
            binding.bind_transfers(transaction, transfers, pairs, caller.name, reason)

    def bind_matching(self, caller: Caller, reason: str) -> dict[str, str]:
        """Bind each open transfer that a run waits to send. Return the operation ids by hash."""
        caller.require_role("operator")
        pairs = binding.pair_with_waiting_runs(self.list_open())
        for chunk in batched(pairs.items(), _MAX_BINDINGS_PER_COMMIT, strict=False):
            self.bind(caller, dict(chunk), reason)
        return pairs

    def write_off(
        self, caller: Caller, message_hash: str, reason: str
    ) -> dict[Currency, int] | None:
        """Approve writing off `message_hash`, and post the write-off on the second approval.

        Return the posted change, in which a loss is negative, or None after the first approval.
        """
        caller.require_role("operator")
        if wallet.read_state(self._database).catch_up_until is not None:
            raise WrongState("the chain is still being read after a restore", code="catching_up")
        (transfer,) = self._matcher.match_unsigned_runs(self._matcher.require_rows([message_hash]))
        if transfer.matches and transfer.resolution is None:
            operation_id = transfer.matches[0].id
            raise WrongState(
                f"cannot write off transfer {message_hash}: unfinished operation {operation_id} "
                "has the same recipient, currency, amount and comment, and would pay twice. "
                f"Run 'tonrail unknown bind {message_hash} {operation_id}'",
                code="has_match",
            )
        units_by_code = write_offs.compute_net_change(self._database, self._chain, transfer)
        change = {self._currencies[code]: units for code, units in units_by_code.items() if units}
        with self._database.transaction() as transaction:
            is_posted = write_offs.approve_write_off(
                transaction, message_hash, change, caller.name, reason
            )
        return change if is_posted else None
