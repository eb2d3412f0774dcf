"""The `aml.screen` step, and the check that repeats it before money moves."""
