"""Advances the searches for the origins of `unattributed` transactions, at a fixed cost."""

from adapters.logs import get_logger
from adapters.postgres.chain import ancestry_searches, hot_wallets
from adapters.postgres.database import Database
from adapters.ton.source import MESSAGES_PER_SEARCH, ChainSource
from workflows.chain.ancestry import advance_search
from workflows.configuration import Configuration
from workflows.errors import ChainUnavailable

log = get_logger(__name__)

_MAX_CALLS_PER_POLL = 2
_POLLS_PER_RETRY = 10


class AncestryResolver:
    def __init__(
        self, configuration: Configuration, database: Database, chain: ChainSource
    ) -> None:
        self._retry_seconds = configuration.chain.poll_seconds * _POLLS_PER_RETRY
        self._database = database
        self._chain = chain

    def advance_searches(self) -> None:
        """Move the due searches back by one message for each call, and store their progress."""
        for _ in range(_MAX_CALLS_PER_POLL):
            searches = ancestry_searches.list_due_searches(self._database, MESSAGES_PER_SEARCH)
            if not searches:
                return
            try:
                parents = self._chain.find_parents({search.message_hash for search in searches})
            except ChainUnavailable as error:
                log.warning("cannot search for the origins of arrivals", cause=str(error))
                parents = {}
            wallets = {wallet.address for wallet in hot_wallets.list_wallets(self._database)}
            advanced = [advance_search(search, parents, wallets) for search in searches]
            ancestry_searches.update_searches(self._database, advanced, self._retry_seconds)
