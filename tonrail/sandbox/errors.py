"""The sandbox's exceptions."""

from collections.abc import Iterator
from contextlib import contextmanager


class SandboxError(Exception):
    """A part of the sandbox could not be installed, started or controlled."""


@contextmanager
def require_sandbox_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SandboxError(
            f"The sandbox needs tonrail's `sandbox` extra ({error}). "
            "In the source directory, run: pip install '.[sandbox]'"
        ) from error
