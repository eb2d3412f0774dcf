"""Handlers, request kinds, providers and venues: the built-in ones, and those in users' modules."""

import importlib
import inspect
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from adapters.aml.builtin import PROVIDERS
from adapters.aml.provider import Provider
from adapters.dex.builtin import VENUES
from adapters.dex.venue import Venue
from adapters.signers.builtin import SIGNERS
from adapters.signers.signer import Signer
from steps import deposits, fees, ledger, limits, moves, review, swaps, waits, withdrawals
from steps.aml import handler
from steps.framework.handler import Handler
from workflows.configuration import Configuration
from workflows.engine.definitions import Definition
from workflows.errors import ConfigurationError
from workflows.operations.requests import BUILT_IN_REQUESTS, Request

_STEP_MODULES = (fees, limits, ledger, handler, review, deposits, withdrawals, swaps, waits, moves)


@dataclass
class PluginRegistry:
    handlers: dict[str, Handler] = field(default_factory=dict)
    requests: dict[str, type[Request]] = field(default_factory=dict)
    providers: dict[str, type[Provider]] = field(default_factory=dict)
    venues: dict[str, type[Venue]] = field(default_factory=dict)
    signers: dict[str, type[Signer]] = field(default_factory=lambda: dict(SIGNERS))

    def register(self, candidates: Iterable[Any], source: str) -> None:
        for candidate in candidates:
            table: dict[str, Any]
            if isinstance(candidate, Handler):
                table, name = self.handlers, candidate.key
            elif not inspect.isclass(candidate):
                continue
            elif issubclass(candidate, Request) and "kind" in vars(candidate):
                table, name = self.requests, candidate.kind
            elif issubclass(candidate, Provider) and "name" in vars(candidate):
                table, name = self.providers, candidate.name
            elif issubclass(candidate, Venue) and "name" in vars(candidate):
                table, name = self.venues, candidate.name
            elif issubclass(candidate, Signer) and "name" in vars(candidate):
                table, name = self.signers, candidate.name
            else:
                continue
            if table.setdefault(name, candidate) is not candidate:
                raise ConfigurationError(f"plugins: {source} defines {name!r}, which is taken")


def load_plugins(modules: Iterable[str], directory: Path) -> PluginRegistry:
    """Import `modules` from the installed packages or `directory`, and register their contents."""
    registry = PluginRegistry()
    registry.register([*BUILT_IN_REQUESTS, *PROVIDERS.values(), *VENUES.values()], "tonrail")
    for module in (*_STEP_MODULES, *(_import_plugin(name, directory) for name in modules)):
        registry.register(vars(module).values(), module.__name__)
    return registry


def check_plugin_references(
    configuration: Configuration, registry: PluginRegistry, kinds: Mapping[str, Definition]
) -> None:
    """Refuse an unknown provider, venue or kind in `configuration`, or a swap's plug-in fee."""
    if provider := configuration.aml.provider:
        _check_known("aml.provider", provider, registry.providers)
    for venue in configuration.venues:
        _check_known("venues", venue, registry.venues)
    for endpoint in configuration.webhooks:
        for kind in endpoint.kinds or ():
            _check_known(f"webhooks.{endpoint.name}.kinds", kind, kinds)
    for kind, workflow in configuration.workflows.items():
        for index, step in enumerate(workflow.steps):
            contract = registry.handlers[step.use]
            charges_fee = contract.is_plugin and "fee" in contract.provides
            if charges_fee and "quote" in kinds[kind].request.provides:
                raise ConfigurationError(
                    f"workflows.{kind}.steps[{index}] ({step.use}): a swap pays only the fee in "
                    "its quote, which a plug-in cannot set; use fee.calculate"
                )


def _check_known(key_path: str, name: str, known_names: Collection[str]) -> None:
    if name not in known_names:
        raise ConfigurationError(
            f"{key_path}: there is no {name!r}; there are {', '.join(known_names)}"
        )


def _import_plugin(name: str, directory: Path) -> ModuleType:
    if name.partition(".")[0] in ("tonrail", "worker", "steps", "adapters", "workflows"):
        raise ConfigurationError(
            f"plugins: {name!r} is one of tonrail's own names; rename the module"
        )
    if str(directory) not in sys.path:
        sys.path.append(str(directory))
    try:
        return importlib.import_module(name)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError):
            cause += f" among the installed packages or in {directory}"
        raise ConfigurationError(f"plugins: {name} cannot be imported: {cause}") from error
