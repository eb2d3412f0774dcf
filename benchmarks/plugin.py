"""The benchmarks' steps and workflows, loaded as an ordinary plug-in."""

import threading
import time

from benchmarks.engines.workload import STEP_COUNT
from tonrail import Hold, Retry, Run, step
from workflows.defaults import build_default_workflows

# Simulates a slow service behind a connection pool in each worker process.
POOL_SIZE, CALL_SECONDS = 32, 0.25
_pool = threading.Semaphore(POOL_SIZE)


def _do_nothing(run: Run) -> None:
    pass


# Plug-in steps are discovered among the module's attributes.
step_0, step_1, step_2, step_3, step_4 = (
    step(f"empty.step{index}")(_do_nothing) for index in range(STEP_COUNT)
)


@step("bench.call")
def call_slow_service(run: Run) -> None:
    with _pool:
        time.sleep(CALL_SECONDS)


@step("bench.sleep")
def delay_run(run: Run) -> Retry:
    return Retry(seconds=30 * 86_400)


@step("bench.hold")
def hold_until_approved(run: Run) -> Hold | None:
    return None if run.approved else Hold("review_required")


_EMPTY_STEPS = [f"empty.step{index}" for index in range(STEP_COUNT)]
_WORKFLOWS = {
    "empty": _EMPTY_STEPS,
    "slow": ["bench.call", *_EMPTY_STEPS[1:]],
    "asleep": [_EMPTY_STEPS[0], "bench.sleep"],
    "held": [_EMPTY_STEPS[0], "bench.hold"],
}
_WAITING_STEPS = {
    "signalled": {"use": "signal.wait", "name": "confirmed", "timeout_seconds": 3600},
    "delayed": {"use": "delay.wait", "seconds": 3600},
    "reviewed": {"use": "review.require"},
}
# The default withdrawal, with a review threshold that one account's total does not reach.
_WITHDRAWAL = build_default_workflows(["TON", "USDT"])["withdrawal"].model_dump(exclude_none=True)
_WITHDRAWAL_STEPS = [
    entry | {"from_amount": "1000000000"} if "from_amount" in entry else entry
    for entry in _WITHDRAWAL["steps"]
]
CONFIGURATION = {
    "plugins": [__name__],
    "workflows": {
        kind: {"steps": [{"use": key} for key in keys]} for kind, keys in _WORKFLOWS.items()
    }
    | {kind: {"steps": [entry]} for kind, entry in _WAITING_STEPS.items()}
    | {"withdrawal": {"steps": _WITHDRAWAL_STEPS}},
}
