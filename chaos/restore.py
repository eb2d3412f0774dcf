"""A restore under load: Postgres loses commits, and an operator follows the runbook."""

import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from chaos.chaos_run import ChaosRun
from chaos.environment import ChaosEnvironment, SupervisedProcess
from chaos.interfaces import call_sdk
from chaos.invariants.observed_state import RestoreRecord, execute_query
from chaos.plan import PlannedRequest, ProducerCall
from chaos.schedule import InjectedFault
from tests.support.waiting import wait_until

_OPERATIONS_PER_SECOND = 25
_SECONDS_BEFORE_BACKUP, _SECONDS_AFTER_BACKUP, _SECONDS_AFTER_RESTORE = 2, 3, 6
_RESUME_TIMEOUT_SECONDS = 90
_RESTORED_DATABASE = "restored"
_DEFERRED_ATTEMPTS_QUERY = """
    SELECT operation_id FROM transfer_attempts JOIN wallet_messages ON hash = wallet_message
    WHERE transfer_attempts.state = 'signed' AND wallet_messages.state = 'accepted'"""


def restore_under_load(chaos_run: ChaosRun) -> tuple[InjectedFault, dict[str, Any]]:
    """Restore a backup that lacks the last seconds of load. Return the fault and its counts.

    The last batch is deferred until the wait after the restore has passed, so the restored
    database sees an external message whose payments are yet to come.
    """
    environment, control = chaos_run.environment, chaos_run.environment.sandbox.control
    calls, start = _run_load_and_back_up(chaos_run), time.time()
    with chaos_run.operators.review_lock:
        _replace_database(environment)
        record = chaos_run.restore_record = _discard_lost_history(chaos_run)
    with ThreadPoolExecutor() as pool:
        list(pool.map(SupervisedProcess.start, environment.processes))
        new_calls = _extend_plan(chaos_run, _SECONDS_AFTER_RESTORE)
        record.later_keys = {planned.key for planned in _list_submissions(new_calls)}
        load = pool.submit(chaos_run.producers.run_calls, new_calls, _SECONDS_AFTER_RESTORE)
        requests = _list_submissions(calls)
        cancelled_keys = chaos_run.producers.response_log.list_cancelled_keys()
        ids = chaos_run.producers.submit_requests(requests)
        operator = chaos_run.operators.first_operator
        wait_until(
            lambda: not operator.container.restores.get_status(operator.caller).wait_seconds,
            _RESUME_TIMEOUT_SECONDS,
        )
        control.put("chain", mode="ok")
        load.result()
    cancelled_ids = [ids[key] for key in cancelled_keys if key in ids]
    with suppress(AssertionError):  # After a timeout, the invariant checks report the evidence.
        wait_until(
            lambda: _attempt_resume(chaos_run, record, cancelled_ids), _RESUME_TIMEOUT_SECONDS
        )
    bound_count = environment.fetch_rows("SELECT count(*) FROM audit WHERE action = 'bind'")[0]
    counts = {
        "operations lost in the restore": record.lost_operation_count,
        "unknown transfers bound after the restore": bound_count.count,
    }
    return InjectedFault("restore", "backup restored", start, time.time()), counts


def _extend_plan(chaos_run: ChaosRun, seconds: int) -> list[ProducerCall]:
    return chaos_run.plan.extend(seconds * _OPERATIONS_PER_SECOND, is_repeatable=True)


def _list_submissions(calls: list[ProducerCall]) -> list[PlannedRequest]:
    return [planned for call in calls for planned in call.requests if planned.kind != "deposit"]


def _run_load_and_back_up(chaos_run: ChaosRun) -> list[ProducerCall]:
    """Run load, copying the database to `_RESTORED_DATABASE` meanwhile. Return the calls made."""
    environment, all_calls = chaos_run.environment, []

    def run_load(seconds: int) -> None:
        all_calls.extend(calls := _extend_plan(chaos_run, seconds))
        chaos_run.producers.run_calls(calls, seconds)

    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(run_load, _SECONDS_BEFORE_BACKUP + 1)
        time.sleep(_SECONDS_BEFORE_BACKUP)
        postgres, backup = environment.postgres, environment.sandbox.directory / "backup"
        dump = [postgres.get_program_path("pg_dump"), "--format=custom", f"--file={backup}"]
        subprocess.run([*dump, environment.database_url], check=True)
        load.result()
        load = pool.submit(run_load, _SECONDS_AFTER_BACKUP)
        target = f"--dbname={postgres.create_database(_RESTORED_DATABASE)}"
        subprocess.run([postgres.get_program_path("pg_restore"), target, backup], check=True)
        load.result()
    environment.sandbox.control.put("chain", mode="deferred")
    deadline = time.monotonic() + _RESUME_TIMEOUT_SECONDS
    while not environment.fetch_rows(_DEFERRED_ATTEMPTS_QUERY) and time.monotonic() < deadline:
        run_load(1)
    return all_calls


def _replace_database(environment: ChaosEnvironment) -> None:
    """Kill every process, and put `_RESTORED_DATABASE` in place of the live database."""
    for supervised in environment.processes:
        with supervised.lock_running():
            supervised.process.kill()
    name, server_url = urlsplit(environment.database_url).path[1:], environment.postgres.url
    execute_query(server_url, f"DROP DATABASE {name} WITH (FORCE)")
    execute_query(server_url, f"ALTER DATABASE {_RESTORED_DATABASE} RENAME TO {name}")


def _discard_lost_history(chaos_run: ChaosRun) -> RestoreRecord:
    """Remove the lost claims and operation ids from the logs, and return what was lost.

    Final statuses stay in the response log: a resubmitted request must end as it did before.
    """
    environment, responses = chaos_run.environment, chaos_run.producers.response_log.responses
    environment.probe_log.discard_starts_after(
        dict(environment.fetch_rows("SELECT id, epoch FROM runs")),
        {row.operation_id for row in environment.fetch_rows("SELECT * FROM chaos_probe")},
    )
    stored_ids = {row.id for row in environment.fetch_rows("SELECT id FROM operations")}
    lost_ids = set()
    for logged in responses.values():
        for index, response in enumerate(logged):
            if response.id and response.id not in stored_ids:
                lost_ids.add(response.id)
                logged[index] = replace(response, id=None)
    stored_calls = Counter(
        row.address for row in environment.fetch_rows("SELECT address FROM screenings")
    )
    paid_calls = Counter(environment.sandbox.control.get("aml")["paid_calls"])
    return RestoreRecord(time.time(), len(lost_ids), paid_calls - stored_calls)


def _attempt_resume(chaos_run: ChaosRun, record: RestoreRecord, cancelled_ids: list[str]) -> bool:
    """Bind unknown transfers, repeat the lost cancellations, and return whether it resumed."""
    operator = chaos_run.operators.first_operator
    restores, caller = operator.container.restores, operator.caller
    if not restores.get_status(caller).is_chain_read:
        return False
    restores.apply_matches(caller, "restored")
    status = restores.get_status(caller)
    if status.unknown_transfer_count:
        return False
    for operation_id in cancelled_ids:
        call_sdk(operator.cancel, operation_id, "cancelled before the restore")
    record.resumed_at = time.time()
    if not status.evidence:
        return True  # The restore was not detected, which the invariant checks report.
    return "refusal" not in (call_sdk(restores.resume, caller, status.evidence_id, "done") or {})
