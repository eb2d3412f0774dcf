"""A client for the emulated network's `/control/` routes."""

from typing import Any

import requests

from tonrail.sandbox.errors import SandboxError


def request_json(method: str, url: str, body: object = None) -> Any:
    """Send `body` to one of the sandbox's servers and return the parsed JSON response."""
    try:
        with requests.Session() as session:
            session.trust_env = False  # A proxy named in the environment cannot reach our loopback.
            reply = session.request(method, url, json=body, timeout=60)
    except requests.RequestException as error:
        raise SandboxError(f"{method} {url} got no answer: {error}") from error
    if not reply.ok:
        raise SandboxError(f"{method} {url} answered {reply.status_code}: {reply.text}")
    return reply.json() if reply.content else None


def is_responding(url: str) -> bool:
    try:
        request_json("GET", url)
    except SandboxError:
        return False
    return True


class ControlClient:
    """`control.put("aml", mode="down")` is `PUT /control/aml {"mode": "down"}`."""

    def __init__(self, url: str) -> None:
        self.url = url

    def get(self, path: str, /) -> Any:
        return request_json("GET", self.build_url(path))

    def put(self, path: str, /, **body: object) -> Any:
        return request_json("PUT", self.build_url(path), body)

    def post(self, path: str, /, **body: object) -> Any:
        return request_json("POST", self.build_url(path), body)

    def build_url(self, path: str) -> str:
        return f"{self.url}/control/{path.lstrip('/')}"
