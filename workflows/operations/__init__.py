"""Requests, operations, idempotency and events."""
