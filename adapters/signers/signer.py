"""What a wallet needs from the holder of its key. Another key store is another subclass."""

from abc import ABC, abstractmethod
from typing import ClassVar

from adapters.settings import Settings
from workflows.errors import Unavailable


class SignerUnavailable(Unavailable):
    """No valid signature was obtained. Nothing was stored or sent, so a retry is safe."""

    reason = "signer_unavailable"


class Signer(ABC):
    """One Ed25519 key. Its methods may be called concurrently, and any exception is an outage."""

    name: ClassVar[str]

    def __init__(self, settings: Settings, key_name: str) -> None:
        """`key_name` follows the colon in `TONRAIL_WALLET_SIGNERS`. Make no network call here."""
        self.settings, self.key_name = settings, key_name

    @abstractmethod
    def get_public_key(self) -> bytes:
        """Return the 32 bytes of the public key."""

    @abstractmethod
    def sign_hash(self, cell_hash: bytes) -> bytes:
        """Return the 64-byte pure Ed25519 signature whose message is the 32-byte `cell_hash`."""
