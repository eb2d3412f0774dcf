"""The default mode: a restore under load, then load with concurrent fault injection."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from chaos.chaos_run import ChaosRun
from chaos.faults import build_fault_schedules
from chaos.restore import restore_under_load
from chaos.schedule import FaultSchedule, InjectedFault, inject_faults

_OPERATIONS_PER_PAYOUT_FILE = 1000


def run_campaign(chaos_run: ChaosRun, operation_count: int, seconds: float) -> dict[str, Any]:
    restore_fault, restore_counts = restore_under_load(chaos_run)
    if chaos_run.environment.fetch_rows("SELECT id FROM restore_evidence WHERE is_open"):
        return restore_counts  # No money can move, so more load would test nothing.
    calls = chaos_run.plan.extend(operation_count)
    files = chaos_run.plan.add_payout_files(3 + operation_count // _OPERATIONS_PER_PAYOUT_FILE)
    for index, file in enumerate(files):
        calls.insert(len(calls) * index // len(files), file)
    chaos_run.plan.add_stolen_key_requests()
    chaos_run.plan.add_stolen_wallet_deposits()
    schedules = build_fault_schedules(chaos_run, seconds)
    stop, start = threading.Event(), time.time()

    def collect_faults(schedule: FaultSchedule) -> list[InjectedFault]:
        return list(inject_faults(schedule, chaos_run.plan.seed, stop))

    with ThreadPoolExecutor(len(schedules) + 1) as pool:
        futures = [pool.submit(collect_faults, schedule) for schedule in schedules]
        try:
            load = pool.submit(chaos_run.producers.run_calls, calls, seconds)
            # Inject faults until the load ends. The timeout bounds the run on a slow machine.
            wait([load], 3 * seconds)
        finally:
            stop.set()
            stopped_at = time.time()
    load.result()
    faults = sorted(
        [restore_fault, *(fault for future in futures for fault in future.result())],
        key=lambda fault: fault.start,
    )
    lines = (
        f"{fault.start:.2f} {fault.end:.2f} {fault.schedule_name}: {fault.name}\n"
        for fault in faults
    )
    (chaos_run.environment.sandbox.logs / "faults.log").write_text("".join(lines))
    return {
        "seconds under faults": round(stopped_at - start),
        "operations accepted before the faults stopped": chaos_run.environment.fetch_rows(
            "SELECT count(*) FROM operations WHERE created_at < to_timestamp(%s)", stopped_at
        )[0].count,
        **restore_counts,
        "faults": Counter(fault.name for fault in faults),
    }
