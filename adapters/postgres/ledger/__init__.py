"""Entries, balances, rolling usage and reconciliation."""
