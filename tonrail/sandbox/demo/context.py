"""The context of the demo's scenarios: the sandbox, and wait, check and print helpers."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tonrail.sandbox.errors import SandboxError
from tonrail.sandbox.system import Sandbox
from tonrail.sdk.reader import Reader
from workflows.access import Caller
from workflows.address import format_friendly_address
from workflows.operations.models import Operation

_TIMEOUT_SECONDS = 90


class DemoContext:
    def __init__(self, sandbox: Sandbox, console: Console) -> None:
        self.sandbox, self.control, self.console = sandbox, sandbox.control, console
        self.client = sandbox.create_client()
        self.reader = Reader(self.client.container, Caller("demo", "viewer"))

    def generate_address(self) -> str:
        return format_friendly_address(f"0:{secrets.token_hex(32)}")

    def withdraw(self, key: str, amount: str, currency: str, address: str) -> Operation:
        return self.client.withdraw(
            key=key, account="alice", currency=currency, amount=amount, address=address
        )

    def get_chain_balance(self, address: str, currency: str = "TON") -> Decimal:
        return Decimal(self.control.get(f"balances/{address}")[currency])

    def get_available_balance(self, account: str, currency: str) -> Decimal:
        return Decimal(self.client.get_balances(account)[currency]["available"])

    def check_condition(self, condition: object, claim: str) -> None:
        if not condition:
            raise SandboxError(f"Check failed: {claim}")
        self.console.print(Text.assemble(("   ok  ", "green"), claim))

    def wait_until(self, condition: Callable[[], object], progress: Callable[[], str]) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        with self.console.status("") as status:
            while not condition():
                if time.monotonic() > deadline:
                    raise SandboxError(f"Timed out after {_TIMEOUT_SECONDS} s: {progress()}")
                status.update(Text(progress()))
                time.sleep(0.05)

    def wait_for_status(self, status: str, *operations: Operation) -> Operation:
        """Wait until all `operations` have `status`. Return the operator's view of the first."""
        self.wait_until(
            lambda: self.count_statuses(operations) == {status: len(operations)},
            lambda: ", ".join(f"{n} {name}" for name, n in self.count_statuses(operations).items()),
        )
        return self.reader.get(operations[0].id)

    def count_statuses(self, operations: Sequence[Operation]) -> Counter[str]:
        found = self.reader.get_by_ids([operation.id for operation in operations])
        return Counter(operation.status for operation in found.values())

    def print_timeline(self, operation: Operation) -> None:
        table = Table(box=None, show_header=False, padding=(0, 0, 0, 3))
        for justify in ("left", "right", "left"):
            table.add_column(justify=justify, no_wrap=True)
        for step in self.reader.get_timeline(operation.id):
            output = [
                f"{name} {_truncate_value(value)}"
                for name, value in (step.output or {}).items()
                if isinstance(value, str | int | float) and name in _DISPLAYED_OUTPUT_FIELDS
            ]
            elapsed = step.attempts[-1].at - operation.created_at if step.attempts else None
            table.add_row(
                Text(f"    {step.use}"),
                f"{elapsed.total_seconds() * 1000:.0f} ms" if elapsed else step.state,
                Text(step.skipped or ", ".join(output), style="dim"),
            )
        self.console.print(table)


_DISPLAYED_OUTPUT_FIELDS = {
    "fee",
    "reserved",
    "score",
    "verdict",
    "message_hash",
    "transaction_hash",
}


def _truncate_value(value: object) -> str:
    text = str(value)
    return text if len(text) <= 20 else f"{text[:16]}..."
