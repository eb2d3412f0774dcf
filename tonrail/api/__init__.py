"""The HTTP API, which translates requests into calls of `worker.services`."""
