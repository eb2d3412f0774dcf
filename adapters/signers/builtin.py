"""The signers that need no plug-in, by name."""

from adapters.signers.mnemonic import MnemonicSigner
from adapters.signers.signer import Signer
from adapters.signers.vault import VaultSigner

SIGNERS: dict[str, type[Signer]] = {signer.name: signer for signer in (MnemonicSigner, VaultSigner)}
