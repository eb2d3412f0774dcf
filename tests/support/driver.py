"""A running sandbox as its producer and its two operators use it."""

import secrets
from decimal import Decimal

from adapters.postgres.chain import hot_wallets
from adapters.postgres.ledger import journal
from tests.support.waiting import wait_until
from tonrail import Client, Operator
from workflows.address import format_friendly_address


def generate_raw_address():
    return f"0:{secrets.token_hex(32)}"


def generate_address(**flags):
    """Return a new friendly address, which has no screening and no balance."""
    return format_friendly_address(generate_raw_address(), **flags)


def generate_name(prefix="name"):
    return f"{prefix}-{secrets.token_hex(6)}"


class SandboxDriver:
    def __init__(self, sandbox):
        self.sandbox, self.control = sandbox, sandbox.control
        self.client = Client(sandbox.environment)
        self.container = self.client.container
        self.database = self.container.database
        self.operator = Operator(sandbox.environment["TONRAIL_OPERATOR_KEY"], self.container)
        self.second_operator = Operator(
            sandbox.environment["TONRAIL_SECOND_OPERATOR_KEY"], self.container
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()

    def create_account(self, **funds):
        """Create an account with `funds` from the treasury, such as `TON="10"`."""
        account = generate_name("account")
        for currency, amount in funds.items():
            request = {"account": "treasury", "to_account": account, "amount": amount}
            self.wait_for_status(
                self.client.transfer(key=generate_name(), currency=currency, **request)
            )
        return account

    def withdraw(self, account, amount="1", currency="TON", address=None, **options):
        request = {"account": account, "amount": amount, "currency": currency, **options}
        return self.client.withdraw(
            key=generate_name(), address=address or generate_address(), **request
        )

    def wait_for_status(self, operation, status="completed", reason=None, timeout=60):
        """Wait for the status, and return the operation as an operator sees it."""

        def get_if_reached():
            current = self.operator.get(operation.id)
            reached = current.status == status and reason in (None, current.reason)
            assert reached or not current.finished, f"{current}\n{self.format_timeline(operation)}"
            return reached and current

        return wait_until(get_if_reached, timeout, lambda: self.format_timeline(operation))

    def wait_for_statuses(self, operations, status="completed", timeout=120):
        ids = [operation.id for operation in operations]

        def list_remaining():
            return [
                operation
                for operation in self.operator.get_by_ids(ids).values()
                if operation.status != status
            ]

        wait_until(
            lambda: not list_remaining(), timeout, lambda: self.format_timeline(list_remaining()[0])
        )

    def wait_for_retry_reason(self, operation, reason):
        """Wait until the run's last attempt ended with this reason, such as `awaiting_chain`."""
        query = "SELECT waiting_for FROM runs WHERE id = %(id)s"
        wait_until(
            lambda: self.database.fetch_value(query, id=operation.id) == reason,
            message=lambda: self.format_timeline(operation),
        )

    def format_timeline(self, operation):
        steps = self.operator.get_timeline(operation.id)
        return "\n".join(f"{step.use} {step.state} {step.attempts[-3:]}" for step in steps)

    def get_chain_balance(self, address, currency="TON"):
        return Decimal(self.control.get(f"balances/{address}")[currency])

    def get_available_balance(self, account, currency="TON"):
        return Decimal(self.client.get_balances(account)[currency]["available"])

    def get_reserved_balance(self, account, currency="TON"):
        return Decimal(self.client.get_balances(account)[currency]["reserved"])

    def assert_ledger_matches_chain(self):
        """Wait until the ledger's wallet balances equal the chain's, and check its totals."""

        def compute_differences():
            ledger, gaps = journal.get_system_balances(self.database), {}
            for wallet in hot_wallets.list_wallets(self.database):
                chain = self.control.get(f"balances/{wallet.address}")
                balances = hot_wallets.get_balances(self.database, wallet.id)
                for code, currency in self.container.configuration.currencies.items():
                    gap = currency.parse(chain[code]) - balances[code]
                    gaps[wallet.id, code] = (gap, ledger[code, "in_flight"])
            return {key: gap for key, gap in gaps.items() if gap != (0, 0)}

        wait_until(
            lambda: not compute_differences(),
            message=lambda: f"(wallet, in flight): {compute_differences()}",
        )
        assert self.database.fetch_value("SELECT count(*) FROM balances WHERE amount <> 0") > 0
        totals = self.database.fetch_column("SELECT sum(amount) FROM balances GROUP BY currency")
        assert not any(totals)
