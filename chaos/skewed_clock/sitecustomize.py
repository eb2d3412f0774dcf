"""Offsets the wall clock by CHAOS_CLOCK_SECONDS in a process with this on its PYTHONPATH."""

import os
import time

import time_machine

time_machine.travel(time.time() + float(os.environ["CHAOS_CLOCK_SECONDS"]), tick=True).start()
