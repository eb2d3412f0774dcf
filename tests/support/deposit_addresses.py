"""A customer with a deposit address, as the tests use one."""

from adapters.postgres.deposits import scan
from tests.support.driver import generate_name, generate_raw_address
from tests.support.waiting import wait_until
from workflows.address import Address


class Customer:
    def __init__(self, driver, account=None):
        self.driver, self.account = driver, account or generate_name("account")
        self.address = driver.client.get_deposit_address(self.account)["address"]
        self.raw = Address.parse(self.address).raw

    def pay(self, amount, currency="TON", **fields):
        """Pay the address from a new outside wallet."""
        fields = {"sender": generate_raw_address(), "to": self.address, **fields}
        self.driver.control.post("deposits", currency=currency, amount=amount, **fields)

    def deposit(self, amount, currency="TON", status="completed", **fields):
        """Pay the address, and return the deposit once it has `status`."""
        known_count = len(self.list_deposits())
        if status == "held":
            fields["sender"] = generate_raw_address()
            self.driver.control.put("aml", mode="ok", risky=[fields["sender"]])
        self.pay(amount, currency, **fields)
        deposit = wait_until(lambda: self.list_deposits()[known_count:])[0]
        return self.driver.wait_for_status(deposit, status)

    def list_deposits(self):
        return self.driver.operator.list_operations(kind="deposit", account=self.account).items[
            ::-1
        ]

    def list_operations(self, kind="consolidation"):
        """Return the operations of `kind` whose counterparty is the address, oldest first."""
        ids = self.driver.database.fetch_column(
            "SELECT id FROM operations WHERE (kind, address) = (%(kind)s, %(address)s) ORDER BY id",
            kind=kind,
            address=self.raw,
        )
        return [self.driver.operator.get(operation_id) for operation_id in ids]

    def wait_for_consolidation(self, index=0, status="completed"):
        """Wait for the `index`th consolidation. One that was outdated and replaced is skipped."""

        def list_finished():
            finished = [operation for operation in self.list_operations() if operation.finished]
            return [operation for operation in finished if operation.reason != "move_outdated"]

        consolidation = wait_until(lambda: list_finished()[index:])[0]
        return self.driver.wait_for_status(consolidation, status)

    def get_chain_balance(self, currency="TON"):
        return self.driver.get_chain_balance(self.address, currency)

    def get_credited(self, currency="TON"):
        return self.driver.get_available_balance(self.account, currency)

    def get_report(self):
        service = self.driver.container.deposit_addresses
        return service.get_report(self.driver.operator.caller, self.address)


def wait_for_scan(driver):
    """Wait until the scan has passed every block that exists now."""
    seqno = driver.container.chain.blocks.get_last_seqno()
    wait_until(lambda: (scan.get_last_seqno(driver.database) or 0) >= seqno)
