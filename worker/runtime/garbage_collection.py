"""Tunes the collector: imports, batches and large files allocate many objects but few cycles."""

import gc


def configure_gc_thresholds() -> None:
    # Collections are rare, so the default older thresholds (10) would keep garbage for 30 minutes.
    gc.set_threshold(50_000, 0, 0)
