"""Toncenter's API v3, as far as a wallet service uses it."""

import asyncio
import base64
import random
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from operator import attrgetter
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from tonrail.sandbox.network.blocks import iter_blocks, render_masterchain_block
from tonrail.sandbox.network.cells import Cell, compute_cell_hash, from_boc
from tonrail.sandbox.network.chain import FIRST_LT, Block
from tonrail.sandbox.network.contract_index import ContractIndex, render_jetton_metadata
from tonrail.sandbox.network.emulated_network import EmulatedNetwork
from tonrail.sandbox.network.faults import ChainFault
from tonrail.sandbox.network.fields import format_error
from tonrail.sandbox.network.history import Record
from tonrail.sandbox.network.jettons import JETTONS_BY_MASTER
from tonrail.sandbox.network.messages import Json, parse_message
from tonrail.sandbox.network.toncenter_requests import (
    REPEATABLE_PARAMETERS,
    AccountQuery,
    BlockQuery,
    Broadcast,
    GetMethod,
    JettonQuery,
    JettonWalletQuery,
    MessageQuery,
    Page,
    StackEntry,
    TraceQuery,
    TransactionQuery,
)
from tonrail.sandbox.network.tvm import MessageRejected, Slice
from workflows.address import format_friendly_address

BROADCAST_PATH = "/api/v3/message"
_MAX_MESSAGE_BYTES, _MAX_MESSAGE_DEPTH = 65_535, 512
_LT = attrgetter("lt")


class Toncenter:
    def __init__(self, network: EmulatedNetwork) -> None:
        self._chain, self._index, self._faults = network.chain, network.index, network.faults
        self._history = network.chain.history
        self._contracts = ContractIndex(network)

    def build_routes(self) -> list[BaseRoute]:
        return [
            self._build_route("POST", "message", Broadcast, self._broadcast),
            self._build_route("POST", "runGetMethod", GetMethod, self._run_get_method),
            self._build_route("GET", "accountStates", AccountQuery, self._get_account_states),
            self._build_route(
                "GET", "jetton/wallets", JettonWalletQuery, self._list_jetton_wallets
            ),
            self._build_route("GET", "jetton/masters", JettonQuery, self._list_jetton_masters),
            self._build_route("GET", "masterchainInfo", Page, self._get_masterchain_info),
            self._build_route("GET", "blocks", BlockQuery, self._list_blocks),
            self._build_route("GET", "transactions", TransactionQuery, self._list_transactions),
            self._build_route(
                "GET", "transactionsByMessage", MessageQuery, self._list_transactions_by_message
            ),
            self._build_route("GET", "traces", TraceQuery, self._list_traces),
        ]

    def _build_route(
        self,
        method: str,
        name: str,
        model: type[BaseModel],
        handle: Callable[[Any, ChainFault], Response],
    ) -> Route:
        path = f"/api/v3/{name}"
        faults = self._faults

        async def handle_request(request: Request) -> Response:
            latency_seconds = random.uniform(*self._chain.timing.api_latency_seconds)
            if not latency_seconds:
                return await build_response(request)
            await asyncio.sleep(latency_seconds / 2)
            response = await build_response(request)
            await asyncio.sleep(latency_seconds / 2)
            return response

        async def build_response(request: Request) -> Response:
            try:
                body = await request.body()
            except ClientDisconnect:
                return _build_error_response(
                    400, "the client disconnected before sending the whole body"
                )
            faults.calls[path] += 1
            fault = (
                faults.consume_broadcast_fault()
                if path == BROADCAST_PATH
                else faults.get_read_fault()
            )
            if fault.mode == "down":
                return _build_error_response(503, "service unavailable")
            if fault.mode == "throttled":
                return _build_json_response(
                    {"ok": False, "result": "Ratelimit exceed", "code": 429}, 429
                )
            try:
                if method == "POST":
                    return handle(model.model_validate_json(body), fault)
                query = request.query_params
                parameters = {
                    key: query.getlist(key) if key in REPEATABLE_PARAMETERS else query[key]
                    for key in query
                }
                return handle(model.model_validate(parameters), fault)
            except ValueError as error:
                return _build_error_response(422, format_error(error))

        return Route(path, handle_request, methods=[method])

    def _broadcast(self, request: Broadcast, fault: ChainFault) -> Response:
        mode = fault.mode
        try:
            if len(base64.b64decode(request.boc)) > _MAX_MESSAGE_BYTES:
                raise MessageRejected("external message too large, rejecting")
            message = parse_message(from_boc(request.boc))
            if "hash_norm" not in message.rendered or message.destination is None:
                raise MessageRejected("external message must begin with ext_in_msg_info$10")
            if message.cell.get_depth() >= _MAX_MESSAGE_DEPTH:
                raise MessageRejected("external message is too deep")
            if mode == "refuse":
                raise MessageRejected(
                    "Cannot run message on account: inbound external message rejected by "
                    f"transaction {message.destination[-64:].upper()}:\n"
                    f"exitcode={fault.exit_code}, steps=0, gas_used=0"
                )
            if mode != "drop":
                self._chain.check_external_message(message)
        except (MessageRejected, ValueError) as error:
            return _build_error_response(
                500,
                "LITE_SERVER_UNKNOWN: cannot apply external message to current state : "
                f"External message was not accepted\n{error}",
            )
        if mode == "late":
            self._faults.late_messages.append(message)
        elif mode != "drop":
            self._chain.enqueue_message(message)
        if mode == "lose_reply":
            return _build_error_response(504, "LITE_SERVER_NETWORK timeout for adnl query")
        return _build_json_response(
            {"message_hash": message.hash, "message_hash_norm": message.rendered["hash_norm"]}
        )

    def _run_get_method(self, request: GetMethod, _: ChainFault) -> Response:
        result = self._chain.run_get_method(
            request.address, request.method, list(map(_parse_stack_entry, request.stack))
        )
        stack = list(map(_render_stack_entry, result.stack))
        return _build_json_response(
            {"gas_used": result.gas_used, "exit_code": result.exit_code, "stack": stack}
        )

    def _get_account_states(self, query: AccountQuery, _: ChainFault) -> Response:
        rows = []
        for address in dict.fromkeys(query.address):
            account = self._index.get_account(address)
            if account.status == "nonexist":
                continue
            row = {
                "address": address.upper(),
                "account_state_hash": account.hash,
                "balance": str(account.balance),
                "extra_currencies": {},
                "status": account.status,
                "last_transaction_hash": account.last_hash,
                "last_transaction_lt": str(account.last_lt),
                "interfaces": self._contracts.detect_interfaces(address),
            }
            for name, cell in (("code", account.code), ("data", account.data)):
                if cell is not None:
                    row[f"{name}_hash"] = compute_cell_hash(cell)
                    if query.include_boc:
                        row[f"{name}_boc"] = cell.to_boc()
            rows.append(row)
        return _build_json_response(
            {"accounts": rows, "address_book": _render_address_book(query.address), "metadata": {}}
        )

    def _list_jetton_wallets(self, query: JettonWalletQuery, _: ChainFault) -> Response:
        addresses: Iterable[str] = dict.fromkeys(query.address) or self._chain.accounts
        if query.owner_address and not query.address:
            addresses = self._contracts.iter_owned_wallets(set(query.owner_address))
        wallets = self._contracts.iter_jetton_wallets(addresses)
        rows = query.paginate(filter(query.matches, wallets))
        return _build_jetton_response("jetton_wallets", rows, {row["jetton"] for row in rows})

    def _list_jetton_masters(self, query: JettonQuery, _: ChainFault) -> Response:
        addresses = dict.fromkeys(query.address or JETTONS_BY_MASTER)
        rows = query.paginate(self._contracts.iter_jetton_masters(addresses))
        masters = self._contracts.select_indexed_masters(row["address"] for row in rows)
        return _build_jetton_response("jetton_masters", rows, masters)

    def _get_masterchain_info(self, _page: Page, _: ChainFault) -> Response:
        head = self._index.get_head()
        first = Block(1, self._chain.genesis_time, FIRST_LT, FIRST_LT)
        last = Block(head.seqno, head.time, head.lt, head.lt)
        return _build_json_response(
            {"last": render_masterchain_block(last), "first": render_masterchain_block(first)}
        )

    def _list_blocks(self, query: BlockQuery, _: ChainFault) -> Response:
        head_seqno = self._index.get_indexed_seqno()
        blocks = [
            block
            for block in self._chain.blocks[:head_seqno]
            if query.start_utime <= block.time <= query.end_utime
            and query.mc_seqno in (None, block.seqno)
        ]
        rendered = iter_blocks(blocks if query.sort == "asc" else blocks[::-1], self._history)
        rows = (row for row in rendered if query.workchain in (None, row["workchain"]))
        return _build_json_response(
            {"blocks": list(islice(rows, query.offset, query.offset + query.limit))}
        )

    def _list_transactions(self, query: TransactionQuery, fault: ChainFault) -> Response:
        if fault.mode == "page_timeout" and query.limit > fault.max_limit:
            return _build_error_response(500, "timeout: context deadline exceeded")
        history = self._history
        if query.hash:
            records_found = [history.by_hash[query.hash]] if query.hash in history.by_hash else []
            records = [
                record
                for record in records_found
                if not query.account or record.account in query.account
            ]
        elif query.mc_seqno is not None:
            if not 0 < query.mc_seqno <= self._index.get_indexed_seqno():
                return _build_error_response(404, f"masterchain block {query.mc_seqno} not found")
            records = [
                record
                for record in history.list_block_records(query.mc_seqno)
                if not query.account or record.account in query.account
            ]
        elif len(query.account) == 1:
            records = history.by_account.get(query.account[0], [])
        elif query.account:
            records = _sort_records(
                record for key in query.account for record in history.by_account.get(key, ())
            )
        else:
            records = history.records
        start = bisect_left(records, query.start_lt, key=_LT)
        end = bisect_right(records, query.end_lt, key=_LT)
        return self._build_transactions_response(
            query.paginate(records[start:end], self._index.is_visible)
        )

    def _list_transactions_by_message(self, query: MessageQuery, _: ChainFault) -> Response:
        records = self._find_records_by_message(query.msg_hash, query.direction)
        if query.direction == "out":
            records += map(_build_sender_record, self._find_injected_records(query.msg_hash))
        return self._build_transactions_response(query.paginate(records, self._index.is_visible))

    def _find_injected_records(self, messages: list[str]) -> list[Record]:
        """Return the receivers of those `messages` that a control injected, with no sender."""
        injected = [message for message in messages if message not in self._history.senders]
        receivers = self._find_records_by_message(injected, "in")
        return [record for record in receivers if not record.external]

    def _list_traces(self, query: TraceQuery, fault: ChainFault) -> Response:
        if sum(map(bool, (query.trace_id, query.tx_hash, query.msg_hash))) != 1:
            raise ValueError("exactly one of trace_id, tx_hash or msg_hash should be specified")
        by_hash = self._history.by_hash
        matches = [by_hash[key] for key in query.tx_hash if key in by_hash]
        matches += [by_hash[key] for key in query.trace_id if key in self._history.by_trace]
        matches += self._find_records_by_message(query.msg_hash, None)
        roots = _sort_records(
            by_hash[record.trace_id] for record in matches if self._index.is_visible(record)
        )
        max_count = 2 if fault.mode == "split" else None  # The external message and its batch.
        traces = b",".join(
            self._index.render_trace(root.hash, max_count) for root in query.paginate(roots, bool)
        )
        return _build_raw_json_response(b'{"traces":[%b],"address_book":{},"metadata":{}}' % traces)

    def _find_records_by_message(self, messages: list[str], direction: str | None) -> list[Record]:
        records_found: list[Record] = []
        for message in messages:
            if direction != "out":
                records_found += self._history.receivers.get(message, ())
            if direction != "in" and message in self._history.senders:
                records_found.append(self._history.senders[message])
        return _sort_records(records_found)

    def _build_transactions_response(self, records: list[Record]) -> Response:
        rows = b",".join(map(self._index.render_transaction, records))
        address_book = to_json(_render_address_book({record.account for record in records}))
        return _build_raw_json_response(
            b'{"transactions":[%b],"address_book":%b}' % (rows, address_book)
        )


def _build_sender_record(receiver: Record) -> Record:
    """Return a stub of the outside wallet's transaction that sent the message of `receiver`."""
    rendered = from_json(receiver.json)
    message = rendered["in_msg"]
    rendered.update(account=message["source"], in_msg=None, out_msgs=[message])
    return replace(receiver, account=message["source"].lower(), json=to_json(rendered))


def _sort_records(records: Iterable[Record]) -> list[Record]:
    return sorted(set(records), key=_LT)


def _parse_stack_entry(entry: StackEntry) -> object:
    if entry.type == "num":
        number = int(str(entry.value), 0)
        if number.bit_length() > 256:
            raise ValueError(f"stack: {number} does not fit in 256 bits")
        return number
    cell = from_boc(str(entry.value))
    return Slice(cell) if entry.type == "slice" else cell


def _render_stack_entry(value: object) -> Json:
    if isinstance(value, int):
        return {"type": "num", "value": hex(value)}
    # Toncenter calls a slice a cell, and a null an empty list.
    cell = value.cell if isinstance(value, Slice) else value
    if isinstance(cell, Cell):
        return {"type": "cell", "value": cell.to_boc()}
    if isinstance(value, list):
        return {"type": "tuple", "value": list(map(_render_stack_entry, value))}
    return {"type": "list", "value": []}


def _render_address_book(addresses: Iterable[str]) -> Json:
    return {
        raw.upper(): {"user_friendly": format_friendly_address(raw), "domain": None}
        for raw in addresses
    }


def _build_jetton_response(name: str, rows: list[Json], masters: set[str]) -> Response:
    address_book = _render_address_book(row["address"].lower() for row in rows)
    return _build_json_response(
        {name: rows, "address_book": address_book, "metadata": render_jetton_metadata(masters)}
    )


def _build_error_response(status: int, text: str) -> Response:
    return _build_json_response({"error": text}, status)


def _build_json_response(content: Json, status: int = 200) -> Response:
    return _build_raw_json_response(to_json(content), status)


def _build_raw_json_response(body: bytes, status: int = 200) -> Response:
    return Response(body, status, media_type="application/json")
