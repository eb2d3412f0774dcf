"""Executes the load plan as producers and depositors, and logs each response."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from typing import Any

from chaos.environment import ChaosEnvironment
from chaos.interfaces import (
    CeleryProducer,
    HttpProducer,
    NoResponseError,
    PythonProducer,
    Reply,
)
from chaos.operators import ADMINISTRATOR
from chaos.plan import (
    ACCOUNTS,
    INTERFACES,
    LOW_BALANCE_ACCOUNTS,
    SIGNAL_NAME,
    STOLEN_KEY_ACCOUNT,
    STOLEN_KEY_NAME,
    LoadPlan,
    PlannedRequest,
    ProducerCall,
)
from chaos.response_log import ResponseLog
from tonrail import Client

_PRODUCER_COUNT = 24
_RETRY_TIMEOUT_SECONDS = 120


class Producers:
    def __init__(self, environment: ChaosEnvironment, plan: LoadPlan) -> None:
        self.response_log = ResponseLog()
        self._plan, self._control = plan, environment.sandbox.control
        variables = environment.client_variables
        self._client = Client(variables)
        self._interfaces: dict[str, Any] = {
            "python": PythonProducer(self._client),
            "http": HttpProducer(variables),
            "celery": CeleryProducer(variables),
        }
        secret = self._client.container.access.create_key(
            ADMINISTRATOR, STOLEN_KEY_NAME, "producer", [STOLEN_KEY_ACCOUNT]
        )
        self._interfaces["stolen key"] = HttpProducer(variables | {"TONRAIL_API_KEY": secret})
        self._comments = {
            account: self._client.get_deposit_details(account)["comment"]
            for account in ACCOUNTS + LOW_BALANCE_ACCOUNTS
        }
        self._addresses = {
            account: self._client.get_deposit_address(account)["address"]
            for account in self._comments
        }
        self._race_pool = ThreadPoolExecutor(_PRODUCER_COUNT)
        self._fallback_enabled = True

    def close(self) -> None:
        self._race_pool.shutdown()
        self._client.close()

    def run_calls(self, calls: list[ProducerCall], seconds: float) -> None:
        """Spread `calls` evenly over `seconds`, or longer if the system cannot keep up."""
        start = time.monotonic()

        def run_when_due(index: int, call: ProducerCall) -> None:
            time.sleep(max(0, start + seconds * index / len(calls) - time.monotonic()))
            self._run_call(call)

        with ThreadPoolExecutor(_PRODUCER_COUNT) as producers:
            list(producers.map(run_when_due, range(len(calls)), calls))

    def check_interfaces(self) -> None:
        """Repeat one request through each interface, with no fallback, after the faults stop."""
        self._fallback_enabled, first_request = False, self._plan.funding_requests[0]
        for interface in INTERFACES:
            self._submit_request(interface, "submit", first_request, first_request.fields)

    def submit_requests(self, requests: list[PlannedRequest]) -> dict[str, str]:
        """Submit `requests` in one call, and return the accepted operations' ids by key."""
        replies = self._submit_batch(requests)
        return {reply["key"]: reply["id"] for reply in replies if "id" in reply}

    def submit_with_stolen_key(
        self, call_type: str, kind: str, key: str, fields: dict[str, Any]
    ) -> None:
        _, reply = self._retry_until_answered("stolen key", "submit", kind, key, fields)
        self.response_log.record_response(key, call_type, "stolen key", reply)

    def _submit_batch(self, requests: list[PlannedRequest]) -> list[Reply]:
        batch = [(planned.kind, planned.key, planned.fields) for planned in requests]
        _, replies = self._retry_until_answered("python", "submit_many", batch)
        return [
            self.response_log.record_response(planned.key, "submit", "python", reply)
            for planned, reply in zip(requests, replies, strict=True)
        ]

    def _submit_payout_file(self, call: ProducerCall) -> None:
        """Submit the rows of `call` in two parts, and then repeat the second part."""
        middle = len(call.requests) // 2
        for known_count, end in [(0, middle), (middle, None), (middle, None)]:
            rows = {planned.key: planned.fields for planned in call.requests[known_count:end]}
            _, replies = self._retry_until_answered(
                "python", "submit_rows", call.batch, rows, known_count, end is None
            )
            if "refusal" in replies:
                replies = [replies] * len(rows)
            for key, reply in zip(rows, replies, strict=True):
                self.response_log.record_response(key, "submit", "python", reply)
            time.sleep(call.follow_up_delay_seconds)

    def _run_call(self, call: ProducerCall) -> None:
        first_request = call.requests[0]
        if first_request.kind == "deposit":
            for planned in call.requests:
                self._send_deposit(planned)
        elif call.batch:
            self._submit_payout_file(call)
        elif len(call.requests) > 1:
            for planned, reply in zip(
                call.requests, self._submit_batch(call.requests), strict=True
            ):
                self._send_follow_up(call.follow_up_interface, planned, planned.fields, reply)
        elif (
            body := self._request_quote(call.interface, first_request)
            if first_request.kind == "swap"
            else first_request.fields
        ):
            race_futures = [
                self._race_pool.submit(
                    self._submit_request, interface, "submit", first_request, body
                )
                for interface in INTERFACES
                if first_request.variant == "race"
            ]
            reply = self._submit_request(call.interface, "submit", first_request, body)
            for future in race_futures:
                future.result()
            time.sleep(call.follow_up_delay_seconds if first_request.variant else 0)
            self._send_follow_up(call.follow_up_interface, first_request, body, reply)

    def _send_follow_up(
        self, interface: str, planned: PlannedRequest, body: dict[str, Any], accepted: Reply
    ) -> None:
        if "refusal" in accepted:
            return
        match planned.variant:
            case "repeat" | "race":
                self._submit_request(interface, "submit", planned, body)
            case "conflict":
                self._submit_request(interface, "conflict", planned, body | {"amount": "77"})
            case "reuse":
                interface_and_reply = self._retry_until_answered(
                    interface, "submit", "swap", f"{planned.key}-again", body
                )
                self.response_log.record_response(planned.key, "reuse", *interface_and_reply)
            case "signal":
                interface = "python" if interface == "celery" else interface
                arguments = (accepted["id"], SIGNAL_NAME, {"key": planned.key})
                for sender in (interface, "python"):
                    interface_and_reply = self._retry_until_answered(
                        sender, "send_signal", *arguments
                    )
                    self.response_log.record_response(planned.key, "signal", *interface_and_reply)
            case "cancel":
                interface = "python" if interface == "celery" else interface
                self.response_log.decisions[planned.key].add("cancel")
                self.response_log.record_response(
                    planned.key,
                    "cancel",
                    *self._retry_until_answered(interface, "cancel", accepted["id"]),
                )

    def _submit_request(
        self, interface: str, call_type: str, planned: PlannedRequest, body: dict[str, Any]
    ) -> Reply:
        interface_and_reply = self._retry_until_answered(
            interface, "submit", planned.kind, planned.key, body
        )
        return self.response_log.record_response(planned.key, call_type, *interface_and_reply)

    def _request_quote(self, interface: str, planned: PlannedRequest) -> dict[str, Any] | None:
        """Request a quote for `planned`. Return the swap request, or None if no swap follows."""
        interface = "python" if interface == "celery" else interface
        interface, quote = self._retry_until_answered(interface, "quote", planned.fields)
        if "refusal" in quote:
            self.response_log.record_response(planned.key, "submit", interface, quote)
            return None
        self.response_log.quotes[planned.key] = quote
        return None if planned.variant == "quote_only" else {"quote_id": quote["id"]}

    def _send_deposit(self, planned: PlannedRequest) -> None:
        fields = dict(planned.fields)
        account = fields.pop("account")
        comment: str | None = self._comments[account]
        if planned.pays_own_address:
            fields["to"], comment = self._addresses[account], None
        self._control.post(
            "deposits",
            **fields,
            comment="for my friend"
            if planned.variant in ("unknown_comment", "claimed")
            else comment,
            notify=planned.variant != "silent",
            forged=planned.variant == "forged",
        )

    def _retry_until_answered(
        self, interface: str, method: str, *arguments: object
    ) -> tuple[str, Any]:
        """Call `method` until it gets a response. Return the responding interface and the reply."""
        deadline = time.monotonic() + _RETRY_TIMEOUT_SECONDS
        for attempt_count in count(1):
            with suppress(NoResponseError):
                return interface, getattr(self._interfaces[interface], method)(*arguments)
            if time.monotonic() > deadline:
                break
            self.response_log.retried_interfaces.append(interface)
            time.sleep(0.3)
            # Keys are shared by all interfaces, so fall back to keep the load running.
            if attempt_count >= 2 and self._fallback_enabled and interface in INTERFACES:
                interface = "python"
        raise TimeoutError(
            f"{interface} gave no response to {method}{arguments} in {_RETRY_TIMEOUT_SECONDS} s"
        )
