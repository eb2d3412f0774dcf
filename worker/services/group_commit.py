"""Lets threads share a commit: requests that arrive during one go into the next."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(slots=True)
class _Entry[Request, Result]:
    request: Request
    result: Result | BaseException | None = None


class GroupCommit[Request, Result]:
    def __init__(
        self,
        commit: Callable[[list[Request]], tuple[Sequence[Result | Exception], set[str]]],
        notify_steps: Callable[[set[str]], object],
    ) -> None:
        """`commit` returns each request's result, and the step keys for `notify_steps`."""
        self._commit, self._notify_steps = commit, notify_steps
        self._entries: list[_Entry[Request, Result]] = []
        self._is_committing = False
        self._condition = threading.Condition()

    def commit_request(self, request: Request) -> Result:
        """Return the result of `request` once it is committed, or raise its error."""
        entry: _Entry[Request, Result] = _Entry(request)
        group: list[_Entry[Request, Result]] = []
        with self._condition:
            self._entries.append(entry)
            self._condition.wait_for(lambda: entry.result is not None or not self._is_committing)
            if entry.result is None:
                group, self._entries, self._is_committing = self._entries, [], True
        if group:
            self._commit_group(group)
        if entry.result is None or isinstance(entry.result, BaseException):
            raise entry.result or AssertionError("a committed request has no result")
        return entry.result

    def _commit_group(self, group: list[_Entry[Request, Result]]) -> None:
        results: Sequence[Result | BaseException]
        try:
            results, step_keys = self._commit([entry.request for entry in group])
        except BaseException as error:
            results, step_keys = [error] * len(group), set()
        with self._condition:
            for entry, result in zip(group, results, strict=True):
                entry.result = result
            self._is_committing = False
            self._condition.notify_all()
        # Last, so that the other threads do not wait for Redis.
        if step_keys:
            self._notify_steps(step_keys)
