"""Fault scheduling. Each schedule injects one fault at a time, and schedules run concurrently."""

import random
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    name: str
    inject: Callable[[random.Random], AbstractContextManager[object]]
    """Returns a context manager that keeps the fault active while it is open."""
    seconds: tuple[float, float] = (0, 0)
    is_required: bool = False
    """Injected before the schedule's other faults, even if the load has ended by then."""


@dataclass(frozen=True)
class FaultSchedule:
    name: str
    faults: Sequence[Fault]
    interval_seconds: tuple[float, float]
    max_cycle_count: int = sys.maxsize


@dataclass(frozen=True)
class InjectedFault:
    schedule_name: str
    name: str
    start: float
    end: float


class NoFaultTargetError(Exception):
    """The fault had no target, so it is not counted."""


def inject_faults(
    schedule: FaultSchedule, seed: int, stop: threading.Event
) -> Iterator[InjectedFault]:
    """Inject the faults of `schedule` in shuffled cycles, one at a time, until `stop` is set."""
    rng = random.Random(f"{schedule.name} {seed}")
    for cycle in range(schedule.max_cycle_count):
        faults = rng.sample(schedule.faults, len(schedule.faults))
        if cycle == 0:
            faults.sort(key=lambda fault: not fault.is_required)
        for fault in faults:
            interval, duration = (
                rng.uniform(*schedule.interval_seconds),
                rng.uniform(*fault.seconds),
            )
            # A separate generator, so that the fault's own draws cannot shift the schedule.
            fault_rng = random.Random(rng.random())
            if stop.wait(interval) and not (cycle == 0 and fault.is_required):
                return
            start = time.time()
            try:
                with fault.inject(fault_rng):
                    time.sleep(duration)
            except NoFaultTargetError:
                continue
            yield InjectedFault(schedule.name, fault.name, start, time.time())
