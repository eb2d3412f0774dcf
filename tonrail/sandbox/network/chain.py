"""The chain: accounts, a queue of messages and a clock around the virtual machine."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tonrail.sandbox.network.accounts import NO_ACCOUNT, Account, parse_account
from tonrail.sandbox.network.cells import Cell
from tonrail.sandbox.network.history import History
from tonrail.sandbox.network.journal import Journal
from tonrail.sandbox.network.messages import Json, Message, build_internal_message, parse_message
from tonrail.sandbox.network.stub_contract import ContractSimulator
from tonrail.sandbox.network.timing import Timing
from tonrail.sandbox.network.transactions import parse_transaction
from tonrail.sandbox.network.tvm import (
    ExecuteMessage,
    GetMethodResult,
    MessageRejected,
    TvmExecutor,
)

FIRST_LT = 50_000_000_000_000
SHARD = "8000000000000000"
# Requests wait while a block is made, so on-demand blocks are small.
_MAX_BLOCK_TRANSACTIONS = 50


@dataclass(frozen=True, slots=True)
class Envelope:
    number: int
    message: Message
    trace_id: str | None
    injected: bool
    """True if it descends from a control request, which waits for it."""


@dataclass(frozen=True, slots=True)
class Block:
    seqno: int
    time: int
    start_lt: int
    end_lt: int


class Interceptor(Protocol):
    """Changes the behaviour of contracts that run real code."""

    def intercept_message(
        self, account: Account, message: Message, execute: ExecuteMessage
    ) -> tuple[Cell, Account]: ...

    def override_get_method(
        self, address: str, method: str, result: GetMethodResult
    ) -> GetMethodResult: ...


class Chain:
    simulator: ContractSimulator
    interceptor: Interceptor
    should_split_trace: Callable[[Message], bool]

    def __init__(self, directory: Path, timing: Timing) -> None:
        self.timing = timing
        self.settings: Json = {}
        """Values set by controls that must survive a restart."""
        self.accounts: dict[str, Account] = {}
        self.stub_states: dict[str, Json] = {}
        """The state of each stub contract, by address."""
        self.history = History()
        self.lt = FIRST_LT
        self.seqno = 0
        self.block_time = 0
        self.blocks: list[Block] = []
        """Every block so far. The index is the seqno less one."""
        self.genesis_time = self.get_time()
        self._executor = TvmExecutor()
        self._queue: deque[Envelope] = deque()
        self._delayed: list[Envelope] = []
        self._has_deferred_message = False
        self._work_available = asyncio.Event()
        # Changes that `save` has not yet written to the journal.
        self._changed_addresses: set[str] = set()
        self._changed_settings: Json = {}
        self._enqueued: dict[int, Envelope] = {}
        self._dequeued_numbers: list[int] = []
        self._transactions: list[bytes] = []
        self._journal = Journal(directory / "chain.jsonl")
        self._restore()

    @property
    def deferred_account(self) -> str | None:
        return self.settings.get("deferred account")

    def set_deferred_account(self, address: str | None) -> None:
        """Delay the next message from `address` to itself, and all that it sends afterwards.

        This is a node's dispatch queue. With None, the delayed messages are delivered in order.
        """
        self.save_setting("deferred account", address)
        self.release_delayed_messages()

    def save_setting(self, name: str, value: object) -> None:
        self.settings[name] = self._changed_settings[name] = value
        self.save()

    def get_time(self) -> int:
        return max(int(time.time()), self.block_time)

    def get_account(self, address: str) -> Account:
        return self.accounts.get(address, NO_ACCOUNT)

    def run_get_method(self, address: str, method: str, stack: list[object]) -> GetMethodResult:
        if address in self.stub_states:
            return self.simulator.run_get_method(self.stub_states[address], method, stack)
        account = self.get_account(address)
        result = self._executor.run_get_method(address, account, method, stack, self.get_time())
        return self.interceptor.override_get_method(address, method, result)

    def update_account(
        self,
        address: str,
        *,
        balance: int | None = None,
        code: Cell | None = None,
        data: Cell | None = None,
        state: Json | None = None,
    ) -> None:
        """Change or create an account with no transaction."""
        account = self.get_account(address).ensure_exists(address, self.get_time())
        self.accounts[address] = account.replace_state(balance=balance, code=code, data=data)
        if state is not None:
            self.stub_states[address] = state
        self._changed_addresses.add(address)

    def check_external_message(self, message: Message) -> None:
        """Raise `MessageRejected` unless the destination would accept `message` now."""
        address = str(message.destination)
        if address in self.stub_states:
            raise MessageRejected("exitcode=11, steps=0, gas_used=0")
        self._executor.execute(self.get_account(address), message, self.get_time(), self.lt)

    def enqueue_message(
        self, message: Message, trace_id: str | None = None, *, injected: bool = False
    ) -> None:
        self.lt += 1
        envelope = self._enqueued[self.lt] = Envelope(self.lt, message, trace_id, injected)
        self._queue.append(envelope)
        self._work_available.set()

    def inject_message(
        self, source: str, destination: str, value: int, body: Cell, *, bounce: bool
    ) -> None:
        """Enqueue an internal message from `source`, without debiting `value` from it."""
        cell = build_internal_message(
            source, destination, value, body, bounce=bounce, lt=self.lt, now=self.get_time()
        )
        self.enqueue_message(parse_message(cell), injected=True)

    def release_delayed_messages(self) -> None:
        """Move the delayed messages to the front of the queue."""
        self._queue.extendleft(reversed(self._delayed))
        self._delayed.clear()
        self._has_deferred_message = False
        self._work_available.set()

    async def run(self) -> None:
        """Make blocks for ever: at the timing's interval, or else whenever a message is queued."""
        while self.timing.block_seconds:
            started = time.monotonic()
            self.make_block()
            await asyncio.sleep(max(0, started + self.timing.block_seconds - time.monotonic()))
        while True:
            await self._work_available.wait()
            self._work_available.clear()
            while self._queue:
                self.make_block()
                await asyncio.sleep(0)

    async def process_injected_messages(self) -> None:
        """Wait until no injected message is left in the queue."""
        while any(envelope.injected for envelope in self._queue):
            if not self.timing.block_seconds:
                self.make_block()
            await asyncio.sleep(self.timing.block_seconds / 4)

    def make_block(self) -> None:
        self.seqno += 1
        self.block_time = self.get_time()
        for envelope in self._dequeue_block_messages():
            if self._should_defer(envelope.message):
                self._has_deferred_message = True
                self._delayed.append(envelope)
                continue
            state = self.stub_states.get(str(envelope.message.destination))
            if state and not envelope.injected and self.simulator.should_delay(state):
                self._delayed.append(envelope)
                continue
            if self._enqueued.pop(envelope.number, None) is None:
                self._dequeued_numbers.append(envelope.number)
            if envelope.message.source is None:
                # The message may have expired or been executed since its broadcast.
                with suppress(MessageRejected):
                    self._deliver_message(envelope)
            else:
                self._deliver_message(envelope)
        self._append_block()
        self.save()

    def save(self) -> None:
        block = {
            "clock": (self.seqno, self.block_time, self.lt),
            "accounts": {
                key: self.get_account(key).cell.to_boc() for key in self._changed_addresses
            },
            "memories": {
                key: self.stub_states[key]
                for key in self._changed_addresses
                if key in self.stub_states
            },
            "posted": [
                (number, envelope.message.cell.to_boc(), envelope.trace_id, envelope.injected)
                for number, envelope in self._enqueued.items()
            ],
            "taken": self._dequeued_numbers,
            "settings": self._changed_settings,
        }
        self._journal.append(block, self._transactions)
        self._changed_addresses, self._changed_settings = set(), {}
        self._enqueued, self._dequeued_numbers, self._transactions = {}, [], []

    def close(self) -> None:
        self._journal.close()

    def _append_block(self) -> None:
        if self.seqno > len(self.blocks):
            start_lt = self.blocks[-1].end_lt if self.blocks else FIRST_LT
            self.blocks.append(Block(self.seqno, self.block_time, start_lt, self.lt))

    def _dequeue_block_messages(self) -> Iterator[Envelope]:
        if not self.timing.block_seconds:
            for _ in range(_MAX_BLOCK_TRANSACTIONS):
                if self._queue:
                    yield self._queue.popleft()
            return
        # Only messages that are already queued are eligible, so each hop takes at least a block.
        queued, self._queue = self._queue, deque()
        selected: list[Envelope] = []
        counts: Counter[str | None] = Counter()
        for envelope in queued:
            sender = None if envelope.injected else envelope.message.source
            counts[sender] += 1
            is_over_limit = sender and counts[sender] > self.timing.max_account_messages
            (self._queue if is_over_limit else selected).append(envelope)
        yield from selected

    def _should_defer(self, message: Message) -> bool:
        if message.source is None or message.source != self.deferred_account:
            return False
        return self._has_deferred_message or message.destination == message.source

    def _execute_message(self, account: Account, message: Message) -> tuple[Cell, Account]:
        return self._executor.execute(account, message, self.block_time, self.lt + 1)

    def _deliver_message(self, envelope: Envelope) -> None:
        message, address = envelope.message, str(envelope.message.destination)
        before = account = self.get_account(address)
        state = None
        if address in self.stub_states:
            actions = self.simulator.handle_message(
                self.stub_states[address], message, self.block_time
            )
            account, state = account.replace_state(data=actions.to_data_cell()), actions.new_state
        cell, after = self.interceptor.intercept_message(account, message, self._execute_message)
        rendered, outgoing = parse_transaction(cell, message)
        self.lt = int(rendered["lt"]) + len(outgoing)
        # As on the real chain, an account that does not exist keeps no link to its past.
        self.accounts[address] = NO_ACCOUNT if after.status == "nonexist" else after
        self._changed_addresses.add(address)
        if state is not None and not rendered["description"]["aborted"]:
            self.stub_states[address] = state
        trace_id = None if self.should_split_trace(message) else envelope.trace_id
        rendered.update(
            trace_id=trace_id or rendered["hash"],
            mc_block_seqno=self.seqno,
            block_ref={"workchain": int(address[:-65]), "shard": SHARD, "seqno": self.seqno},
            account_state_before=before.to_json(),
            account_state_after=after.to_json(),
            emulated=False,
            finality="finalized",
        )
        self._transactions.append(self.history.add(rendered).json)
        for sent in outgoing:
            if sent.destination is not None:
                self.enqueue_message(sent, rendered["trace_id"], injected=envelope.injected)

    def _restore(self) -> None:
        accounts: dict[str, str] = {}
        pending: dict[int, tuple[str, str | None, bool]] = {}
        for block in self._journal.read():
            self.seqno, self.block_time, self.lt = block["clock"]
            self._append_block()
            self.genesis_time = min(self.genesis_time, self.block_time)
            accounts.update(block["accounts"])
            self.stub_states.update(block["memories"])
            self.settings.update(block.get("settings", {}))
            for number, boc, trace_id, injected in block["posted"]:
                pending[number] = (boc, trace_id, injected)
            for number in block["taken"]:
                del pending[number]
            for rendered in block["transactions"]:
                self.history.add(rendered)
        self.accounts = {address: parse_account(Cell(boc)) for address, boc in accounts.items()}
        for number, (boc, trace_id, injected) in pending.items():
            self._queue.append(Envelope(number, parse_message(Cell(boc)), trace_id, injected))
        self._work_available.set()
