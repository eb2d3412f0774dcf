"""Reads the TOML configuration, and the files that hold secrets."""

import tomllib
from pathlib import Path

lazy from pydantic import ValidationError

from workflows.errors import ConfigurationError
lazy from workflows.configuration import Configuration
lazy from workflows.validation import get_first_validation_error

MAX_CONFIGURATION_BYTES = 2**20


def read_configuration(path: Path) -> Configuration:
    try:
        document = tomllib.loads(read_text_file(path, "the configuration"))
        configuration = Configuration.model_validate(document)
    except ValidationError as error:
        key_path, cause = get_first_validation_error(error)
        if key_path.endswith((".plugins", ".tiers")):
            cause += " here; put it at the top of the file, above every [table]"
        raise ConfigurationError(": ".join(filter(None, [key_path, cause]))) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigurationError(f"{path} is not valid TOML: {error}") from None
    if deny_list := configuration.aml.deny_list:
        aml = configuration.aml.model_copy(update={"deny_list": path.parent / deny_list})
        return configuration.model_copy(update={"aml": aml})
    return configuration


def read_text_file(path: Path, subject: str) -> str:
    """Return the UTF-8 text at `path`. Error messages call the file `subject`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CONFIGURATION_BYTES + 1)
    except OSError as error:
        # The path is left out: a secret may have been put in the wrong variable.
        raise ConfigurationError(f"cannot read {subject}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigurationError(f"{subject} must be saved as UTF-8") from None
    if len(text) > MAX_CONFIGURATION_BYTES:
        raise ConfigurationError(f"{subject} is over {MAX_CONFIGURATION_BYTES} bytes")
    return text
