"""Latency, resource use and recovery time under floods, hung calls and failovers."""
