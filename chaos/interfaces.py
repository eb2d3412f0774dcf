"""Producers for the three interfaces. Each call returns a `Reply` or raises `NoResponseError`."""

import threading
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import requests
from celery import Celery
from pydantic_core import to_jsonable_python

from tests.support.waiting import wait_until
from tonrail import Client, Refusal, Submission, Unavailable

Reply = dict[str, Any]
"""An operation, a quote, or `{"refusal": code}`."""

_TIMEOUT_SECONDS = 4


class NoResponseError(Exception):
    """The call may or may not have taken effect."""


def call_sdk(function: Callable[..., object], *arguments: object, **keywords: object) -> Any:
    try:
        return to_jsonable_python(function(*arguments, **keywords), fallback=_serialize_refusal)
    except Refusal as refusal:
        return _serialize_refusal(refusal)
    except Unavailable as error:
        raise NoResponseError from error


def _serialize_refusal(refusal: Refusal) -> Reply:
    return {"refusal": refusal.code}


class PythonProducer:
    def __init__(self, client: Client) -> None:
        self._client = client

    def submit(self, kind: str, key: str, request: dict[str, Any]) -> Reply:
        return call_sdk(self._client.submit, kind, request, key=key)

    def submit_many(self, submissions: list[tuple[str, str, dict[str, Any]]]) -> list[Reply]:
        return call_sdk(self._client.submit_many, [Submission(*fields) for fields in submissions])

    def submit_rows(
        self, batch: str, requests_by_key: dict[str, Any], known_count: int, is_last: bool
    ) -> list[Reply] | Reply:
        submit_rows, caller = self._client.container.payout_files.submit_rows, self._client.caller
        return call_sdk(
            submit_rows, caller, batch, "withdrawal", requests_by_key, known_count, is_last
        )

    def quote(self, request: dict[str, Any]) -> Reply:
        return call_sdk(self._client.quote, **request)

    def cancel(self, operation_id: str) -> Reply:
        return call_sdk(self._client.cancel, operation_id, "changed my mind")

    def send_signal(self, operation_id: str, name: str, payload: dict[str, Any]) -> Reply:
        return call_sdk(self._client.send_signal, operation_id, name, payload)


class HttpProducer(threading.local):
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._url = f"{environment['TONRAIL_API_URL']}/v1"
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.headers["Authorization"] = f"Bearer {environment['TONRAIL_API_KEY']}"

    def submit(self, kind: str, key: str, request: dict[str, Any]) -> Reply:
        return self._post(f"{kind}s", request, {"Idempotency-Key": key})

    def quote(self, request: dict[str, Any]) -> Reply:
        return self._post("quotes", request)

    def cancel(self, operation_id: str) -> Reply:
        return self._post(f"operations/{operation_id}/cancel", {"reason": "changed my mind"})

    def send_signal(self, operation_id: str, name: str, payload: dict[str, Any]) -> Reply:
        return self._post(f"operations/{operation_id}/signals/{name}", payload)

    def _post(self, path: str, body: object, headers: dict[str, str] | None = None) -> Reply:
        try:
            reply = self._session.post(
                f"{self._url}/{path}", json=body, headers=headers, timeout=_TIMEOUT_SECONDS
            )
        except requests.RequestException as error:
            raise NoResponseError from error
        if reply.status_code in (429, 503):
            raise NoResponseError
        if reply.status_code >= 500:
            return {"refusal": f"HTTP {reply.status_code}"}
        return reply.json() if reply.ok else {"refusal": reply.json()["code"]}


class CeleryProducer:
    """Submits through the Celery task interface, without importing tonrail."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        url = environment["TONRAIL_REDIS_URL"]
        self._app = Celery(broker=url, backend=url, set_as_current=False)
        self._app.conf.task_publish_retry = False

    def submit(self, kind: str, key: str, request: dict[str, Any]) -> Reply:
        try:
            result = self._call_task((kind, key, request))
        except Exception as error:  # Celery, kombu and redis-py share no exception base class.
            raise NoResponseError from error
        if "unavailable" in result:
            raise NoResponseError
        return result.get("operation") or {"refusal": result["refusal"]["code"]}

    def _call_task(self, arguments: tuple[object, ...]) -> dict[str, Any]:
        # Poll, because Celery's result subscription does not survive a Redis restart.
        task_id = str(uuid.uuid4())
        message = self._app.amqp.create_task_message(task_id, "tonrail.submit", arguments)
        with self._app.producer_or_acquire() as producer:
            self._app.amqp.send_task_message(
                producer, "tonrail.submit", message, queue="tonrail:celery"
            )

        def get_result() -> Any:
            return self._app.backend.get_task_meta(task_id, cache=False)["result"]

        return dict(wait_until(get_result, _TIMEOUT_SECONDS))
