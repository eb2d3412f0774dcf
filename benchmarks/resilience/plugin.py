"""Steps that never return if their request has `hang`."""

import threading

from benchmarks import plugin
from tonrail import Run, step


def _hang_if_requested(run: Run) -> None:
    if run.request.get("hang"):
        threading.Event().wait()


default_timeout = step("bench.default_timeout")(_hang_if_requested)
# Each timeout abandons a thread, so a short one reaches the thread limit in seconds.
short_timeout = step("bench.short_timeout", timeout_seconds=0.5)(_hang_if_requested)

CONFIGURATION = {
    "plugins": [plugin.__name__, __name__],
    "workflows": plugin.CONFIGURATION["workflows"]
    | {
        kind: {"steps": [{"use": f"bench.{kind}"}]} for kind in ("default_timeout", "short_timeout")
    },
}
