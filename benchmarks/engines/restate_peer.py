"""The Restate server and its Python service, in a loopback-only network namespace."""

import json
import socket
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.engines.http_client import HOST, HttpClient
from benchmarks.engines.workload import Engine
from benchmarks.load import InvalidResultError, check_equal
from benchmarks.options import Options
from benchmarks.processes import build_python_command, start_process

# The network namespace is private, so the default ports are free.
_INGRESS_PORT, _ADMIN_PORT, _SERVICE_PORT = 8080, 9070, 9080


class RestateEngine(Engine):
    default_run_count = 6000

    def __init__(self, cleanup: ExitStack, directory: Path, options: Options) -> None:
        check_equal("network interfaces", [name for _, name in socket.if_nameindex()], ["lo"])
        self._ingress, self._admin = HttpClient(_INGRESS_PORT), HttpClient(_ADMIN_PORT)
        self._as_workflow = options.tuning["restate.handler"] == "workflow"
        self._blocks_until_done = False
        server = start_process(
            cleanup,
            [peers.find_restate_server(), "--base-dir", directory / "data", "--listen-mode", "tcp"],
            directory / "server.log",
            RESTATE_BIND_IP=HOST,
            RESTATE_ADVERTISED_HOST=HOST,
            RESTATE_DEFAULT_NUM_PARTITIONS=options.tuning["restate.partitions"],
            RESTATE_WORKER__INVOKER__CONCURRENT_INVOCATIONS_LIMIT=options.tuning[
                "restate.invocations"
            ],
            RESTATE_LOG_FILTER="warn",
            RESTATE_DISABLE_TELEMETRY="true",
            RESTATE_DISABLE_PROMETHEUS="true",
            RESTATE_ROCKSDB_PERF_LEVEL="disable",
        )
        command = build_python_command(
            "granian", "--interface", "asginl", "--http", 2, "--loop", "uvloop"
        )
        command += ["--host", HOST, "--port", _SERVICE_PORT]
        command += ["--workers", options.tuning["restate.workers"]]
        command += ["benchmarks.engines.restate_service:app"]
        start_process(cleanup, command, directory / "service.log")
        server.wait_until(self._try_register_service, "Restate to start")

    def _try_register_service(self) -> bool:
        try:
            self._post_to_admin("/deployments", {"uri": f"http://{HOST}:{_SERVICE_PORT}"})
            self._invoke_handler("first", "")
        except OSError, InvalidResultError:
            return False
        return True

    def prepare(self, measurement: str) -> None:
        # A blocking call is the fastest way to observe completion in Restate.
        self._blocks_until_done = measurement == "latency"

    def submit(self, key: str) -> None:
        self._invoke_handler(key, "" if self._blocks_until_done else "/send")

    def is_completed(self, key: str) -> bool:
        if not self._blocks_until_done:
            run = (
                f"workflow/Workflow/{key}" if self._as_workflow else f"invocation/Service/run/{key}"
            )
            self._ingress.send_request("GET", f"/restate/{run}/attach")
        return True

    def list_completion_times(self, keys: list[str]) -> list[float]:
        return [
            datetime.fromisoformat(run["completed_at"]).replace(tzinfo=UTC).timestamp()
            for run in self._list_runs(keys)
            if run.get("completion_result") == "success"
        ]

    def count_checkpoints(self, keys: list[str]) -> int:
        query = """SELECT id, count(*) AS steps FROM sys_journal
                   WHERE entry_type = 'Notification: Run' GROUP BY id"""
        steps = {row["id"]: row["steps"] for row in self._query(query)}
        return sum(steps.get(run["id"], 0) for run in self._list_runs(keys))

    def _list_runs(self, keys: list[str]) -> list[dict[str, Any]]:
        query = """SELECT id, coalesce(idempotency_key, target_service_key) AS key,
                   completed_at, completion_result FROM sys_invocation_status"""
        key_set = set(keys)
        return [run for run in self._query(query) if run["key"] in key_set]

    def _invoke_handler(self, key: str, suffix: str) -> None:
        if self._as_workflow:
            self._ingress.send_request("POST", f"/Workflow/{key}/run{suffix}")
        else:
            self._ingress.send_request("POST", f"/Service/run{suffix}", {"idempotency-key": key})

    def _query(self, query: str) -> list[dict[str, Any]]:
        return json.loads(self._post_to_admin("/query", {"query": query}))["rows"]

    def _post_to_admin(self, path: str, body: object) -> bytes:
        headers = {"content-type": "application/json", "accept": "application/json"}
        return self._admin.send_request("POST", path, headers, json.dumps(body))
