"""A benchmark service with its HTTP API, and a session that is signed in to the console."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from benchmarks.load import InvalidResultError
from benchmarks.options import Options
from benchmarks.service import BenchmarkService


class HttpService(BenchmarkService):
    def __init__(
        self,
        cleanup: ExitStack,
        directory: Path,
        options: Options,
        configuration: Mapping[str, Any] = frozendict(),
    ) -> None:
        super().__init__(cleanup, directory, options, api=True, configuration=configuration)
        self.session = cleanup.enter_context(requests.Session())
        self.session.trust_env = False
        self.session.mount("http://", HTTPAdapter(pool_maxsize=options.producers))
        variables = self.sandbox.environment
        self.url = variables["TONRAIL_API_URL"]
        form = {"key": variables["TONRAIL_OPERATOR_KEY"]}
        self.session.post(f"{self.url}/console/sign-in", form).raise_for_status()

    def send_request(
        self, method: str, path: str, body: object = None, key: str = "", *, operator: bool = False
    ) -> requests.Response:
        secret = self.sandbox.environment["TONRAIL_OPERATOR_KEY" if operator else "TONRAIL_API_KEY"]
        headers = {"Authorization": f"Bearer {secret}", "Idempotency-Key": key or None}
        response = self.session.request(
            method, self.url + path, json=body, headers=headers, allow_redirects=False
        )
        if response.status_code >= 300:
            raise InvalidResultError(
                f"{method} {path} returned {response.status_code}: {response.text[:500]}"
            )
        return response
