"""Steps that hang in the worker whose environment has HANG, if their request says so."""

import os
import threading
from pathlib import Path

import tonrail


def log_call_and_hang(run):
    with Path(os.environ["CALL_LOG"]).open("a") as file:
        file.write(f"{run.id}\n")
    mode = run.request.get("hang") if "HANG" in os.environ else None
    if mode == "call":
        threading.Event().wait()
    return tonrail.Done(writes=lambda _: threading.Event().wait()) if mode == "writes" else None


long_timeout = tonrail.step("test.long_timeout", timeout_seconds=3600)(log_call_and_hang)
short_timeout = tonrail.step("test.short_timeout", timeout_seconds=0.2)(log_call_and_hang)
