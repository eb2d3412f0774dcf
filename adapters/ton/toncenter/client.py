"""The Toncenter v3 client. It answers from final transactions only, or raises ChainUnavailable."""

import base64
import json
import re
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import batched, product
from typing import Any, Protocol

from pytoniq_core import Builder

from adapters import health
from adapters.http import Http, HttpFailure, Response
from adapters.ton.records import build_record
from adapters.ton.source import (
    MESSAGES_PER_SEARCH,
    OWNERS_PER_CALL,
    AccountState,
    DuplicateBroadcast,
    HistoryPage,
    JettonWalletState,
    MethodFailed,
)
from adapters.ton.toncenter.blocks import ToncenterBlocks
from adapters.ton.toncenter.page_size import MAX_PAGE_SIZE, AdaptivePageSize
from adapters.ton.toncenter.parsing import (
    Json,
    index_by_incoming_message,
    index_parents,
    is_final,
    parse_account_state,
    parse_jetton_decimals,
    parse_jetton_wallet,
    parse_stack,
    parse_transaction,
)
from adapters.ton.toncenter.servers import Server, ServerFailed, ServerPool, parse_servers
from adapters.ton.validation import parse_unsigned_int, require_type, translate_parse_errors
from workflows.chain.ancestry import ParentMessage
from workflows.chain.bodies import load_address
from workflows.chain.transactions import ChainTransaction, Trace
from workflows.errors import ChainUnavailable
from workflows.health import TONCENTER

# At 77 bytes each, the URL stays within the 8,000 that RFC 9110 asks every server to accept.
_ACCOUNTS_PER_CALL = 100
_MAX_THROTTLED_ATTEMPTS = 3
_MAX_PAUSE_SECONDS = 10
# A full batch takes about 0.4 MB of a page.
_MAX_RESPONSE_BYTES = 256 * 2**20
_EXIT_CODE = re.compile(rb"exitcode=(-?[0-9]{1,10})")
_QUERY_ID_USED = 36
_WALLET_REFUSALS = {
    33: "the signature is not of the wallet's key",
    34: "wallet.subwallet_id is not the wallet's",
    35: "the message's time is outside the wallet's window; check the clock of Postgres",
    _QUERY_ID_USED: "the wallet has executed this query id",
    38: "wallet.timeout_seconds is not the wallet's",
}


class RequestLimiter(Protocol):
    """The request rate that all workers share."""

    def acquire_slot(self) -> None: ...

    def pause(self, seconds: float) -> None: ...


class LocalLimiter:
    """A `RequestLimiter` for one thread that shares its rate with nobody."""

    def __init__(self, calls_per_second: float) -> None:
        self._interval_seconds = 1 / calls_per_second

    def acquire_slot(self) -> None:
        time.sleep(self._interval_seconds)

    def pause(self, seconds: float) -> None:
        time.sleep(seconds)


class Toncenter:
    """Implements `ChainSource` and `Broadcaster`, which document the methods."""

    def __init__(
        self,
        urls: str,
        keys: str | None,
        limit: RequestLimiter,
        timeout_seconds: float = 10,
        network: str | None = None,
    ) -> None:
        """`urls` and `keys` are comma-separated. Of several servers, each must serve `network`."""
        self._pool = ServerPool(parse_servers(urls, keys), network, self._fetch_head)
        self._page_sizes: dict[str, AdaptivePageSize] = {}
        self._limiter = limit
        self._http = Http(timeout_seconds=timeout_seconds, max_bytes=_MAX_RESPONSE_BYTES)

    @property
    def blocks(self) -> ToncenterBlocks:
        return ToncenterBlocks(self._fetch_json)

    def broadcast(self, boc: bytes) -> None:
        reply = self._fetch_json("/message", body={"boc": base64.b64encode(boc).decode()})
        with translate_parse_errors("receipt"):
            require_type(str, reply["message_hash"])

    def get_account_states(self, addresses: Iterable[str]) -> dict[str, AccountState]:
        states = dict.fromkeys(addresses, AccountState())
        for chunk in batched(list(states), _ACCOUNTS_PER_CALL, strict=False):
            reply = self._fetch_json("/accountStates", {"address": chunk, "include_boc": "false"})
            with translate_parse_errors("account state"):
                states.update(map(parse_account_state, require_type(list, reply["accounts"])))
        return states

    def get_history_page(self, account: str, after_lt: int) -> HistoryPage:
        page_size = self._page_sizes.pop(account, None) or AdaptivePageSize()
        limit = page_size.limit
        try:
            rows = self.list_transactions(account, after_lt, limit)
        except ServerFailed:
            page_size.record_failure()
            raise
        else:
            page_size.record_success()
        finally:
            if page_size.limit < MAX_PAGE_SIZE:  # There can be millions of accounts.
                self._page_sizes[account] = page_size
        return HistoryPage([build_record(raw) for raw in rows], is_full=len(rows) == limit)

    def get_short_histories(self, accounts: Collection[str]) -> dict[str, HistoryPage]:
        query = {"account": list(accounts), "sort": "asc", "limit": MAX_PAGE_SIZE}
        reply = self._fetch_json("/transactions", query)
        pages = {account: HistoryPage([], is_full=False) for account in accounts}
        with translate_parse_errors("page of transactions"):
            rows = require_type(list, reply["transactions"])
            for record in map(build_record, filter(is_final, rows)):
                pages[record.transaction.account].records.append(record)
        return pages if len(rows) < MAX_PAGE_SIZE else {}

    def list_transactions(
        self, account: str, after_lt: int, limit: int = MAX_PAGE_SIZE
    ) -> list[Json]:
        """Return the JSON of the final transactions of `account` after `after_lt`, oldest first.

        The index can have gaps for a moment, so the caller checks the links between them.
        """
        query = {"account": account, "start_lt": after_lt + 1, "sort": "asc", "limit": limit}
        reply = self._fetch_json("/transactions", query)
        page = []
        with translate_parse_errors("page of transactions"):
            for raw in require_type(list, reply["transactions"]):
                if not is_final(raw):
                    break
                transaction = parse_transaction(raw)
                if transaction.account != account or transaction.lt <= after_lt:
                    raise ChainUnavailable("Toncenter sent transactions that were not asked for")
                after_lt = transaction.lt
                page.append(raw)
        return page

    def get_trace(self, root_hash: str) -> Trace:
        reply = self._fetch_json("/traces", {"tx_hash": root_hash})
        with translate_parse_errors("trace"):
            traces = require_type(list, reply["traces"])
            if not traces:
                return index_by_incoming_message([]).get
            transactions = traces[0].get("transactions")
            if not transactions:  # Toncenter leaves them out of a trace that it finds too large.
                return cache(lambda hash_: self.find_receivers([hash_]).get(hash_))
            return index_by_incoming_message(transactions.values()).get

    def find_trace(self, hash_: str) -> list[ChainTransaction]:
        """Return the final transactions of the trace with the transaction or message `hash_`."""
        for parameter in ("tx_hash", "msg_hash"):
            reply = self._fetch_json("/traces", {parameter: hash_})
            with translate_parse_errors("trace"):
                for trace in require_type(list, reply["traces"]):
                    rows = (trace.get("transactions") or {}).values()
                    return [parse_transaction(raw) for raw in rows if is_final(raw)]
        return []

    def run_method(self, address: str, name: str, *arguments: int | str) -> list[Any]:
        """Run a get-method on a node, which may be ahead of the index. Strings are addresses."""
        stack = [_build_stack_entry(argument) for argument in arguments]
        reply = self._fetch_json(
            "/runGetMethod", body={"address": address, "method": name, "stack": stack}
        )
        with translate_parse_errors(f"result of {name}"):
            if require_type(int, reply["exit_code"]) != 0:
                raise MethodFailed(address, name, reply["exit_code"])
            return parse_stack(reply["stack"])

    def run_address_method(self, address: str, name: str, *arguments: int | str) -> str:
        stack = self.run_method(address, name, *arguments)
        with translate_parse_errors(f"result of {name}"):
            return require_type(str, load_address(stack[0].begin_parse()))

    def jetton_wallet(self, master: str, owner: str) -> str:
        return self.run_address_method(master, "get_wallet_address", owner)

    def get_jetton_balance(self, wallet: str) -> int:
        try:
            stack = self.run_method(wallet, "get_wallet_data")
        except MethodFailed as failure:
            if failure.undeployed:
                return 0
            raise
        with translate_parse_errors("jetton balance"):
            return parse_unsigned_int(stack[0])

    def get_jetton_state(self, wallet: str) -> AccountState:
        reply = self._fetch_json("/jetton/wallets", {"address": wallet})
        with translate_parse_errors("jetton wallet"):
            for raw in require_type(list, reply["jetton_wallets"]):
                if raw["address"].lower() != wallet:
                    raise ChainUnavailable("Toncenter sent a wallet that was not asked for")
                last_lt = parse_unsigned_int(raw["last_transaction_lt"])
                return AccountState(parse_unsigned_int(raw["balance"]), True, last_lt)
            return AccountState()

    def list_jetton_wallets(
        self, owners: Collection[str], masters: Collection[str]
    ) -> list[JettonWalletState]:
        wallets: list[JettonWalletState] = []
        for chunk, master in product(batched(owners, OWNERS_PER_CALL, strict=False), masters):
            query = {"owner_address": chunk, "jetton_address": master, "limit": MAX_PAGE_SIZE}
            reply = self._fetch_json("/jetton/wallets", query)
            with translate_parse_errors("jetton wallet"):
                wallets += map(parse_jetton_wallet, require_type(list, reply["jetton_wallets"]))
        return wallets

    def get_chain_time(self) -> int:
        def fetch_chain_time(server: Server) -> int:
            _, chain_time = self._fetch_head(server)
            server.chain_time = max(server.chain_time, chain_time)
            return chain_time

        return self._pool.call_with_failover(fetch_chain_time)

    def get_network(self) -> str:
        return self._pool.call_with_failover(self._fetch_head)[0]

    def list_server_failures(self) -> list[str]:
        """Return why each server that failover cannot use is unusable."""
        return self._pool.list_failures()

    def find_receivers(self, message_hashes: Collection[str]) -> dict[str, ChainTransaction]:
        with translate_parse_errors("list of transactions"):
            return index_by_incoming_message(self._search_by_message(message_hashes, "in"))

    def find_parents(self, message_hashes: Collection[str]) -> dict[str, ParentMessage | None]:
        with translate_parse_errors("list of transactions"):
            return index_parents(self._search_by_message(message_hashes, "out"))

    def get_jetton_decimals(self, master: str) -> int | None:
        reply = self._fetch_json("/jetton/masters", {"address": master})
        with translate_parse_errors("jetton master"):
            return parse_jetton_decimals(reply, master)

    def _search_by_message(self, message_hashes: Collection[str], direction: str) -> list[Json]:
        rows = []
        for chunk in batched(message_hashes, MESSAGES_PER_SEARCH, strict=False):
            query = {"msg_hash": chunk, "direction": direction, "limit": MESSAGES_PER_SEARCH}
            reply = self._fetch_json("/transactionsByMessage", query)
            rows += require_type(list, reply["transactions"])
        return rows

    def _fetch_head(self, server: Server) -> tuple[str, int]:
        """Return the network of `server`, and the time of its newest masterchain block."""
        reply = self._fetch_from_server(server, "/masterchainInfo", None, None)
        with _translate_to_server_failure("masterchain block"):
            global_id = require_type(int, reply["last"]["global_id"])
            network = {-239: "mainnet", -3: "testnet"}.get(global_id, f"network {global_id}")
            return network, parse_unsigned_int(reply["last"]["gen_utime"])

    def _fetch_json(self, path: str, query: Json | None = None, body: Json | None = None) -> Json:
        return self._pool.call_with_failover(
            lambda server: self._fetch_from_server(server, path, query, body)
        )

    @health.record_result(TONCENTER, ServerFailed)
    def _fetch_from_server(
        self, server: Server, path: str, query: Json | None, body: Json | None
    ) -> Json:
        response = self._send_request(server, path, query, body)
        if response.status != 200:
            raise _build_response_error(path, response)
        with _translate_to_server_failure(f"reply to {path}"):
            return require_type(dict, json.loads(response.body))

    def _send_request(
        self, server: Server, path: str, query: Json | None, body: Json | None
    ) -> Response:
        method = "GET" if body is None else "POST"
        for _ in range(_MAX_THROTTLED_ATTEMPTS):
            self._limiter.acquire_slot()
            try:
                with health.detect_stall(TONCENTER):
                    response = self._http.request(
                        method, server.url + path, params=query, json=body, headers=server.headers
                    )
            except HttpFailure as failure:
                raise ServerFailed(f"Toncenter did not answer {path}: {failure}") from None
            if response.status != 429:
                break
            self._limiter.pause(min(response.retry_after or 1, _MAX_PAUSE_SECONDS))
        return response


@contextmanager
def _translate_to_server_failure(subject: str) -> Iterator[None]:
    """Raise `ServerFailed` if `subject` cannot be parsed, so that another server is tried."""
    try:
        with translate_parse_errors(subject):
            yield
    except ChainUnavailable as error:
        raise ServerFailed(str(error)) from None


def _build_response_error(path: str, response: Response) -> ChainUnavailable:
    """Describe `response` without quoting it: a proxy's error page may echo the API key."""
    cause = f"Toncenter answered {path} with HTTP {response.status}"
    if exit_code_match := _EXIT_CODE.search(response.body):
        exit_code = int(exit_code_match[1])
        cause += f" (exit code {exit_code})"
        if path == "/message" and exit_code in _WALLET_REFUSALS:
            cause += f": {_WALLET_REFUSALS[exit_code]}"
        return (DuplicateBroadcast if exit_code == _QUERY_ID_USED else ChainUnavailable)(cause)
    if b"duplicate message" in response.body:
        return DuplicateBroadcast(f"{cause}: the node has this message already")
    if b"cannot apply external message" in response.body:
        cause += ": the node did not accept the message; check that the wallet holds TON"
    return ServerFailed(cause)


def _build_stack_entry(argument: int | str) -> Json:
    if isinstance(argument, int):
        return {"type": "num", "value": hex(argument)}
    boc = Builder().store_address(argument).end_cell().to_boc()
    return {"type": "slice", "value": base64.b64encode(boc).decode()}
