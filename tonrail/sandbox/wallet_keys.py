"""The sandbox's additional wallet keys, which a rotation needs."""

from pathlib import Path

from adapters.configuration_file import read_text_file
from adapters.ton.keys import Key
from tonrail.sandbox.errors import SandboxError
from workflows.errors import ConfigurationError


def build_signer_variables(keys_directory: Path) -> dict[str, str]:
    """Return the variables that load each mnemonic file in `keys_directory` beside the first key.

    Raise `SandboxError` if a file is not a mnemonic. Hidden files are skipped.
    """
    variables, signers = {}, ["mnemonic"]
    for number, key_file in enumerate(sorted(keys_directory.glob("[!.]*")), start=1):
        try:
            Key.from_mnemonic(read_text_file(key_file, "the file"))
        except ConfigurationError as error:
            raise SandboxError(f"{key_file} is not a wallet key: {error}") from None
        signers.append(f"mnemonic:key{number}")
        variables[f"TONRAIL_WALLET_KEY{number}_MNEMONIC_FILE"] = str(key_file)
    return variables | {"TONRAIL_WALLET_SIGNERS": ",".join(signers)} if variables else {}
