"""tonrail through its HTTP API, with the client code that also calls Restate."""

import json
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.engines.http_client import HttpClient
from benchmarks.engines.tonrail_engine import TonrailEngine
from benchmarks.load import check_equal
from benchmarks.options import Options


class TonrailHttpEngine(TonrailEngine):
    default_run_count = 6000
    serves_api = True

    def __init__(self, cleanup: ExitStack, directory: Path, options: Options) -> None:
        super().__init__(cleanup, directory, options)
        variables = self.service.sandbox.environment
        self._api = HttpClient(urlsplit(variables["TONRAIL_API_URL"]).port)
        self._headers = {
            "authorization": f"Bearer {variables['TONRAIL_API_KEY']}",
            "content-type": "application/json",
        }
        self._blocks_until_done = False

    def prepare(self, measurement: str) -> None:
        self._blocks_until_done = measurement == "latency"

    def submit(self, key: str) -> None:
        path = f"/v1/workflows/{self.kind}{'?wait=60' if self._blocks_until_done else ''}"
        body = self._api.send_request("POST", path, self._headers | {"idempotency-key": key}, "{}")
        if self._blocks_until_done:
            check_equal(f"status of {key}", json.loads(body)["status"], "completed")

    def is_completed(self, key: str) -> bool:
        return self._blocks_until_done or super().is_completed(key)
