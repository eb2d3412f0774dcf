"""A fault schedule injects its required faults in every campaign."""

import threading
from contextlib import nullcontext

import pytest

from chaos.schedule import Fault, FaultSchedule, inject_faults

FAULTS = [
    Fault(name, nullcontext, is_required=name.startswith("required"))
    for name in ("optional 1", "required 1", "optional 2", "required 2")
]


@pytest.mark.parametrize("seed", range(5))
def test_only_required_faults_are_injected_after_the_load_has_ended(seed):
    stop = threading.Event()
    stop.set()
    injected = inject_faults(FaultSchedule("test", FAULTS, (0, 0)), seed, stop)
    assert sorted(fault.name for fault in injected) == ["required 1", "required 2"]


def test_a_schedule_ends_after_max_cycle_count():
    schedule = FaultSchedule("test", FAULTS, (0, 0), max_cycle_count=2)
    assert len(list(inject_faults(schedule, 1, threading.Event()))) == 2 * len(FAULTS)
