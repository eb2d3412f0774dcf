"""Workflow definitions, plans, and the state machine of a run."""
