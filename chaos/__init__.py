"""The fault campaign: load, injected faults, and invariant checks independent of tonrail."""
