"""Finds deposit addresses' jetton wallets, and reads the histories that the scan could not link."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product

from adapters.logs import get_logger
from adapters.postgres.database import Database
from adapters.postgres.deposits import accounts, addresses
from adapters.ton.source import ChainSource, HistoryPage
from worker.jobs.deposits.recorder import AddressRecorder, get_verified_jettons
from workflows.configuration import Configuration
from workflows.deposits.addresses import DepositAccount
from workflows.errors import ChainUnavailable, DatabaseUnavailable

log = get_logger(__name__)

_MAX_ITEMS_PER_PASS = 20
_MAX_CONCURRENT_CALLS = 4
_POLLS_PER_RETRY = 5


class HistorySync:
    def __init__(
        self,
        configuration: Configuration,
        database: Database,
        chain: ChainSource,
        recorder: AddressRecorder,
    ) -> None:
        self._configuration, self._database = configuration, database
        self._chain, self._recorder = chain, recorder
        self._retry_seconds = configuration.chain.poll_seconds * _POLLS_PER_RETRY

    def sync_accounts(self) -> bool:
        """Do some of the due lookups and reads, and return whether there were any."""
        masters = get_verified_jettons(self._database, self._configuration).keys()
        if owners := addresses.list_due_addresses(self._database, "lookup", _MAX_ITEMS_PER_PASS):
            self._look_up_jetton_wallets(owners, masters)
        if due_accounts := accounts.list_due_syncs(self._database, masters, _MAX_ITEMS_PER_PASS):
            self._record_pages(self._fetch_pages(due_accounts))
        return bool(owners or due_accounts)

    def _fetch_pages(self, due_accounts: Sequence[DepositAccount]) -> dict[str, HistoryPage | None]:
        """Return the next page of each of `due_accounts`. The unread ones share one call."""
        last_lts = {account.address: account.last_lt for account in due_accounts}
        pages: dict[str, HistoryPage | None] = {}
        if unread_addresses := [address for address, last_lt in last_lts.items() if not last_lt]:
            with suppress(ChainUnavailable):
                pages.update(self._chain.get_short_histories(unread_addresses))
        return pages | _fetch_concurrently(
            lambda address: self._chain.get_history_page(address, last_lts[address]),
            [address for address in last_lts if address not in pages],
        )

    def _look_up_jetton_wallets(self, owners: Sequence[str], masters: Collection[str]) -> None:
        """Ask each master for the wallets of `owners`. Only its answer proves a wallet genuine."""
        known = accounts.get_owned_accounts(self._database, owners)
        pairs = [pair for pair in product(owners, masters) if pair not in known]
        found = _fetch_concurrently(lambda pair: self._chain.jetton_wallet(pair[1], pair[0]), pairs)
        failed_owners = {owner for (owner, _), address in found.items() if address is None}
        with self._database.transaction() as transaction:
            addresses.lock_writes(transaction)
            accounts.insert_jetton_wallets(
                transaction,
                [DepositAccount(address, *pair) for pair, address in found.items() if address],
            )
            addresses.schedule_task(transaction, "lookup", owners, None)
            addresses.schedule_task(transaction, "lookup", [*failed_owners], self._retry_seconds)

    def _record_pages(self, pages: dict[str, HistoryPage | None]) -> None:
        """Commit `pages`, by account. One that cannot be processed delays only its own account."""
        try:
            with self._database.transaction() as transaction:
                self._recorder.record_histories(
                    transaction, {address: page.records for address, page in pages.items() if page}
                )
                for address, page in pages.items():
                    is_read = page is not None and not page.is_full
                    accounts.end_sync(transaction, address, self._retry_seconds, is_read=is_read)
        except DatabaseUnavailable:
            raise
        except Exception:
            if not any(pages.values()):
                raise
            log.exception("cannot process the histories of deposit accounts", accounts=[*pages])
            for address, page in pages.items():
                self._record_pages({address: page if len(pages) > 1 else None})


def _fetch_concurrently[Item, Result](
    fetch: Callable[[Item], Result], items: Sequence[Item]
) -> dict[Item, Result | None]:
    """Return the result of `fetch` for each of `items`, or None where the chain gave none."""

    def fetch_or_log(item: Item) -> Result | None:
        try:
            return fetch(item)
        except ChainUnavailable as error:
            log.warning("cannot read a deposit account", cause=str(error))
            return None

    with ThreadPoolExecutor(_MAX_CONCURRENT_CALLS) as pool:
        return dict(zip(items, pool.map(fetch_or_log, items), strict=True))
