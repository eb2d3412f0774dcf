"""URLs and secrets from the environment, and the configuration file that it names."""

import os
from collections.abc import Mapping
from pathlib import Path

from adapters.configuration_file import read_configuration, read_text_file
from adapters.redaction import redact_secrets, register_secrets
from workflows.errors import ConfigurationError
lazy from workflows.configuration import Configuration


class Settings:
    """`get("AML_KEY")` is `TONRAIL_AML_KEY`, or the text of the file `TONRAIL_AML_KEY_FILE`."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        variables = os.environ if environment is None else environment
        self._variables = {
            name: value
            for name, value in variables.items()
            if name.startswith("TONRAIL_") and value
        }
        for name, value in self._variables.items():
            if not name.endswith("_FILE"):
                register_secrets(name, value)

    def __repr__(self) -> str:
        return f"Settings({', '.join(self._variables)})"

    def get(self, name: str) -> str | None:
        variable = f"TONRAIL_{name}"
        if path := self._variables.get(f"{variable}_FILE"):
            if variable in self._variables:
                raise ConfigurationError(f"set {variable} or {variable}_FILE, not both")
            value = read_text_file(Path(path), f"{variable}_FILE").strip()
            register_secrets(variable, value)
            return value or None
        return self._variables.get(variable, "").strip() or None

    def require(self, name: str) -> str:
        if value := self.get(name):
            return value
        raise ConfigurationError(f"TONRAIL_{name} is not set")

    def redact(self, text: str) -> str:
        """Return external `text`, such as an exception's, in a form safe to store and log."""
        return redact_secrets(text)

    def load_configuration(self) -> Configuration:
        return read_configuration(Path(self.require("CONFIG")))
