"""tonrail's public names. Each is imported on first use, so that the CLI starts quickly."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tonrail.public import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name in ("chain", "testing"):
        return importlib.import_module(f"tonrail.{name}")
    # Other submodules are looked up here first, and must not load the engine.
    if name[0].isupper() or name in ("step", "__all__"):
        from tonrail import public

        if hasattr(public, name):
            return getattr(public, name)
    raise AttributeError(f"module 'tonrail' has no attribute {name!r}")
