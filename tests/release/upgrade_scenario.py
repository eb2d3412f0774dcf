"""Creates state with the released commit, and reads it with either version."""

import csv
import io
import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from celery import Celery

from tests.release.installation import derive_address, map_concurrently, parse_response, wait_until

CELERY_KEY = "through-celery"
QUOTED_KEY = '"k"'
INVISIBLE_COMMENT = "\u200b\u20601042\u200e\ufeff"
PAYOUT_COMMAND = "payout payout.csv --account payroll --batch 2027-01 --yes"
# Recipient name, amount, currency and comment. The release pays three rows and submits two more.
PAYOUT_ROWS = [
    ("row-repeated", "1.5", "TON", "Премия"),
    ("row-repeated", "1.5", "TON", "Премия"),
    ("row-paid", "20", "USDT", "104577"),
    ("row-blocked-ton", "3", "TON", "bonus"),
    ("row-blocked-usdt", "40", "USDT", "104578"),
    ("row-unsubmitted", "5", "TON", "bonus"),
]


@dataclass
class ReleasedState:
    """What the release was given, and what it returned."""

    submissions: dict[str, tuple[str, dict]] = field(default_factory=dict)
    """The path and body of each request, by idempotency key."""
    operation_ids: dict[str, str] = field(default_factory=dict)
    """By idempotency key, or by a label for a deposit."""
    api_keys: dict[str, str] = field(default_factory=dict)
    deposit_comments: dict[str, str] = field(default_factory=dict)


def build_withdrawal(key, account="alice", currency="TON", amount="2", **fields):
    """Return a withdrawal request to an address that only `key` pays."""
    address = derive_address(key)
    return {"account": account, "currency": currency, "amount": amount, "address": address} | fields


def write_payout_file(installation, row_count):
    with (installation.working_directory / "payout.csv").open("w", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["address", "amount", "currency", "comment"])
        writer.writerows((derive_address(name), *cells) for name, *cells in PAYOUT_ROWS[:row_count])


def approve_hold(installation, operation_id, key_variable):
    """Approve the open hold with the API key in `key_variable`, and return the response."""
    body = {"hold_id": installation.get_operation(operation_id)["hold_id"], "reason": "Checked"}
    api_key = installation.variables[key_variable]
    path = f"/v1/operations/{operation_id}/approve"
    return installation.call_api("POST", path, body, api_key=api_key)


def configure_release(release):
    """Add the withdrawal that the release's `tonrail init` writes, and a long message lifetime."""
    addresses = f"--wallet {derive_address('wallet')} --funder {derive_address('funder')}"
    release.run_command(f"init --network mainnet --provider misttrack {addresses}")
    template = (release.working_directory / "config" / "tonrail.toml").read_text()
    withdrawal = template[template.index("[workflows.withdrawal]") :]
    path = Path(release.variables["TONRAIL_CONFIG"])
    # The release's signed messages must stay valid until after the upgrade, on a slow host too.
    text = re.sub(r"(message_lifetime_seconds = )\d+", r"\g<1>900", path.read_text())
    path.write_text(f"{text}\n{withdrawal}")


def end_outages(installation):
    """Restore the provider and the chain, which then delivers the `late` messages."""
    installation.call_control("PUT", "chain", mode="ok")
    installation.call_control("PUT", "aml", mode="ok")
    path = f"payments/{derive_address('signed-delivered')}"
    wait_until(lambda: installation.call_control("GET", path), "the late message's delivery")


class StateBuilder:
    """Leaves operations in every kind of state in `release`, whose worker must be running."""

    def __init__(self, release):
        self.release = release
        self.state = ReleasedState()

    def build_state(self):
        self._create_api_keys()
        self._fund_accounts()
        self._create_deposits()
        self._create_final_operations()
        self._create_held_operations()
        self._create_cancelled_operations()
        self._create_blocked_operations()
        self._create_signed_operations()
        self._submit_through_celery()
        return self.state

    def _create_api_keys(self):
        roles = {"backend": "producer", "auditor": "viewer", "revoked": "operator"}
        commands = {name: (f"keys create {name} --role {role}",) for name, role in roles.items()}
        outputs = map_concurrently(self.release.run_command, commands)
        self.state.api_keys = {name: output.strip() for name, output in outputs.items()}
        self.release.run_command("keys revoke revoked")

    def _fund_accounts(self):
        self.release.wait_for_treasury_funding()
        for account in ("alice", "mallory", "payroll"):
            for currency in ("TON", "USDT"):
                body = {"account": "treasury", "to_account": account, "currency": currency}
                self._submit(f"{account}-{currency}", "/v1/transfers", body | {"amount": "5000"})
        self._wait_for_status("completed", *self.state.submissions)

    def _create_deposits(self):
        for account, body in [("bob", None), ("pool", {"customer": "carol"})]:
            response = self.release.post_as_producer(
                f"/v1/accounts/{account}/deposit-details", body
            )
            self.state.deposit_comments[account] = parse_response(response)["comment"]
        self.state.operation_ids |= {
            "deposit": self.release.send_deposit("USDT", "70", self.state.deposit_comments["bob"]),
            "unmatched-deposit": self.release.send_deposit("TON", "8", "no such comment"),
        }
        self._wait_for_status("completed", "deposit")
        self._wait_for_status("held", "unmatched-deposit")

    def _create_final_operations(self):
        self._withdraw("withdrawal", currency="USDT", customer="dave", fee_included=True)
        self._withdraw(QUOTED_KEY)
        self._withdraw("invisible-comment", comment=INVISIBLE_COMMENT)
        self._withdraw("rejected", account="empty")
        self._swap("swap")
        write_payout_file(self.release, row_count=3)
        self.release.run_command(PAYOUT_COMMAND)
        self._wait_for_status("completed", "withdrawal", QUOTED_KEY, "invisible-comment", "swap")
        self._wait_for_status("rejected", "rejected")

    def _create_held_operations(self):
        self.release.run_command("freeze mallory --reason 'Court order 17'")
        self._withdraw("frozen", account="mallory")
        self._withdraw("approved-once", amount="2500")
        self._wait_for_status("held", "frozen", "approved-once")
        operation_id = self.state.operation_ids["approved-once"]
        parse_response(approve_hold(self.release, operation_id, "TONRAIL_OPERATOR_KEY"))

    def _create_cancelled_operations(self):
        # These also store the screenings that `_create_signed_operations` needs during the outage.
        for recipient in ("signed-dropped", "signed-delivered"):
            key = f"cancelled-{recipient}"
            self._withdraw(key, amount="2000", address=derive_address(recipient))
            self._wait_for_status("held", key)
            path = f"/v1/operations/{self.state.operation_ids[key]}/cancel"
            parse_response(self.release.post_as_producer(path, {"reason": "Wrong amount"}))

    def _create_blocked_operations(self):
        self.release.call_control("PUT", "aml", mode="down")
        self._withdraw("blocked")
        write_payout_file(self.release, row_count=5)
        self.release.run_command(f"{PAYOUT_COMMAND} --no-wait")
        wait_until(
            lambda: len(self.release.get_json("/v1/operations?status=blocked")["items"]) == 3,
            "one withdrawal and two payout rows to be blocked",
        )

    def _create_signed_operations(self):
        self.release.call_control("PUT", "chain", mode="drop")
        self._withdraw("signed-dropped")
        self._wait_for_signing("signed-dropped")
        self.release.call_control("PUT", "chain", mode="late")
        self._withdraw("signed-delivered", currency="USDT")
        self._swap("signed-swap")
        self._wait_for_signing("signed-delivered")
        self._wait_for_signing("signed-swap")

    def _submit_through_celery(self):
        """Send a transfer to the queue `celery`, and do not wait for a worker to take it."""
        request = {"account": "treasury", "to_account": "frank", "currency": "TON", "amount": "4"}
        with Celery(
            broker=self.release.variables["TONRAIL_REDIS_URL"], set_as_current=False
        ) as app:
            app.send_task("tonrail.submit", ("transfer", CELERY_KEY, request))

    def _submit(self, key, path, body):
        self.state.submissions[key] = (path, body)
        operation = parse_response(self.release.post_as_producer(path, body, key))
        self.state.operation_ids[key] = operation["id"]

    def _withdraw(self, key, **fields):
        self._submit(key, "/v1/withdrawals", build_withdrawal(key, **fields))

    def _swap(self, key):
        body = {"account": "alice", "sell": "TON", "buy": "USDT", "amount": "10"}
        quote = parse_response(self.release.post_as_producer("/v1/quotes", body))
        self._submit(key, "/v1/swaps", {"quote_id": quote["id"]})

    def _wait_for_status(self, expected_status, *keys):
        for key in keys:
            self.release.wait_for_status(self.state.operation_ids[key], expected_status)

    def _wait_for_signing(self, key):
        path = f"/v1/operations/{self.state.operation_ids[key]}/timeline"
        wait_until(
            lambda: "awaiting_chain" in self.release.call_api("GET", path).text,
            f"{key} to be signed",
        )


def read_views(installation, state):
    """Return what the API, the CLI and the exports show, by path or command."""
    paths = [f"/v1/{name}?limit=1000" for name in ("operations", "entries", "events", "holds")]
    paths += [f"/v1/accounts/{name}/balances" for name in ("alice", "bob", "payroll", "treasury")]
    paths += [f"/v1/operations/{item['id']}/timeline" for item in installation.list_operations()]
    commands = [
        "list --limit 1000 --json",
        f"show {state.operation_ids['signed-swap']} --full --json",
        "review list --json",
        "frozen --json",
        "keys list --json",
        f"audit {state.operation_ids['approved-once']} --json",
        "treasury show --json",
        "webhooks status --json",
        "export entries --from 2020-01-01 --to 2999-01-01",
        "export balances --date 2999-01-01",
    ]

    def read_command_output(command):
        output = installation.run_command(command)
        is_json = command.endswith("--json")
        return json.loads(output) if is_json else list(csv.DictReader(io.StringIO(output)))

    views = map_concurrently(read_command_output, {command: (command,) for command in commands})
    return views | {path: installation.get_json(path) for path in paths}


def find_changed_values(expected, actual, path=""):
    """Yield a message for each value of `expected` that `actual` lacks. Added keys are allowed."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key in actual:
                yield from find_changed_values(value, actual[key], f"{path}.{key}")
            else:
                yield f"{path}.{key} is missing"
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from find_changed_values(*pair, f"{path}[{index}]")
    elif expected != actual:
        yield f"{path} was {expected!r}, and is {actual!r}"
