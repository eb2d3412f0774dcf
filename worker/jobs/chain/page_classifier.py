"""Decides what each transaction on one account's next page is, and who caused it (P10)."""

from collections.abc import Container, Iterable, Mapping

from adapters.postgres.chain import ancestry_searches, chain_history, wallet_messages
from adapters.postgres.chain.chain_history import Cursor
from adapters.postgres.database import Transaction
from adapters.postgres.deposits.addresses import filter_consolidation_sources
from worker.jobs.chain.page_recorder import PageRecorder
from workflows.chain.classification import (
    Classification,
    classify_jetton,
    classify_ton,
    get_sender,
    get_trace_origin,
    is_origin_required,
)
from workflows.chain.transactions import ChainTransaction
from workflows.chain.wallet_state import MessagePurpose
from workflows.configuration import Configuration
from workflows.money import TON

MAX_TRANSACTIONS_PER_COMMIT = 500


class PageClassifier:
    def __init__(
        self,
        transaction: Transaction,
        configuration: Configuration,
        recorder: PageRecorder,
        cursor: Cursor,
        addresses: Mapping[int, Mapping[str, str]],
    ) -> None:
        """`addresses` has every chain account, by wallet id and currency code."""
        self._transaction, self._recorder, self._cursor = transaction, recorder, cursor
        self._funders = configuration.treasury.own_addresses
        self._owner = addresses[cursor.wallet_id][TON.code]
        self._wallets = {accounts[TON.code] for accounts in addresses.values()}
        self._has_deposit_addresses = configuration.deposit_addresses is not None
        self._deposit_addresses: set[str] = set()

    def classify_page(self, synced_accounts: Container[str]) -> None:
        """Pass each transaction of the page, with its classification, to the recorder."""
        transaction, recorder = self._transaction, self._recorder
        page = chain_history.list_unprocessed(
            transaction, self._cursor.address, MAX_TRANSACTIONS_PER_COMMIT
        )
        # A trace id shared with our message shows descent from it. Any other id proves nothing.
        purposes = wallet_messages.get_purposes(transaction, {item.trace_id for item in page})
        open_lt = self._find_open_lt(synced_accounts)
        self._attribute_arrivals(open_lt)
        self._load_deposit_addresses(page)
        for chain_transaction in page:
            purpose = purposes.get(chain_transaction.trace_id)
            classification = self._classify_transaction(chain_transaction, purpose)
            if classification.transaction_type in ("command", "batch"):
                if purpose := recorder.record_outflow(chain_transaction, classification):
                    purposes[chain_transaction.trace_id] = purpose
                self._deposit_addresses |= recorder.unknown_consolidation_sources
                if get_trace_origin(purpose) == "swap":
                    open_lt = _get_earlier_lt(open_lt, chain_transaction.lt)
                continue
            if purpose is None and is_origin_required(chain_transaction, classification, open_lt):
                classification = Classification("unattributed", classification.amount)
            recorder.record_transaction(chain_transaction, classification)
        if page and self._cursor.currency == TON.code:
            recorder.record_history_end(page[-1].now)

    def _find_open_lt(self, synced_accounts: Container[str]) -> int | None:
        """Return the logical time after which an arrival may be a swap's, or an unknown message's.

        For a jetton wallet, its owner's next transaction may be such a cause too.
        """
        transaction, owner = self._transaction, self._owner
        open_lt = wallet_messages.get_earliest_open_lt(transaction)
        if self._cursor.currency != TON.code and (
            owner not in synced_accounts
            or wallet_messages.has_unconfirmed_swap_message(transaction)
            or chain_history.has_unprocessed(transaction, owner)
        ):
            return _get_earlier_lt(open_lt, chain_history.get_last_processed_lt(transaction, owner))
        return open_lt

    def _attribute_arrivals(self, open_lt: int | None) -> None:
        """Classify again the `unattributed` transactions whose origin is known by now."""
        purposes = ancestry_searches.delete_finished_searches(
            self._transaction, self._cursor.address, open_lt, MAX_TRANSACTIONS_PER_COMMIT
        )
        if not purposes:
            return
        arrivals = chain_history.get_transactions(self._transaction, purposes)
        self._load_deposit_addresses(arrivals.values())
        for hash_, arrival in arrivals.items():
            amount = self._classify_transaction(arrival, None).amount
            self._recorder.reverse_unattributed(arrival, amount)
            classification = self._classify_transaction(arrival, purposes[hash_])
            self._recorder.record_transaction(arrival, classification)

    def _classify_transaction(
        self, chain_transaction: ChainTransaction, purpose: MessagePurpose | None
    ) -> Classification:
        origin = get_trace_origin(purpose)
        own_addresses = self._wallets, self._deposit_addresses
        if self._cursor.currency == TON.code:
            return classify_ton(chain_transaction, origin, self._funders, *own_addresses)
        return classify_jetton(
            chain_transaction, origin, self._funders, self._owner, *own_addresses
        )

    def _load_deposit_addresses(self, arrivals: Iterable[ChainTransaction]) -> None:
        """Note which senders of `arrivals` are deposit addresses: their money is no deposit."""
        if not self._has_deposit_addresses:
            return
        is_jetton_wallet = self._cursor.currency != TON.code
        senders = {get_sender(arrival, is_jetton_wallet=is_jetton_wallet) for arrival in arrivals}
        if outside_senders := {*filter(None, senders)} - self._wallets:
            self._deposit_addresses |= filter_consolidation_sources(
                self._transaction, outside_senders
            )


def _get_earlier_lt(open_lt: int | None, lt: int) -> int:
    return lt if open_lt is None else min(open_lt, lt)
