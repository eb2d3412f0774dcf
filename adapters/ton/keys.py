"""The hot wallet's Ed25519 key."""

from typing import Protocol, Self

from tonsdk.crypto import mnemonic_is_valid, mnemonic_new, mnemonic_to_wallet_key
from tonsdk.crypto.bip39 import english
from tonsdk.utils import sign_message

from workflows.errors import ConfigurationError

_WORD_COUNT = 24


class SigningKey(Protocol):
    public: bytes

    def sign(self, data: bytes) -> bytes: ...


class Key:
    def __init__(self, public: bytes, secret: bytes) -> None:
        self.public = public
        self._secret = secret

    @classmethod
    def from_mnemonic(cls, words: str) -> Self:
        phrase = words.lower().split()
        if len(phrase) != _WORD_COUNT:
            raise ConfigurationError(f"the mnemonic has {len(phrase)} words, not {_WORD_COUNT}")
        # The checksum has only eight bits, so alone it would let one typo in 256 through.
        for position, word in enumerate(phrase, start=1):
            if word not in english:
                raise ConfigurationError(f"word {position} of the mnemonic is misspelt")
        if not mnemonic_is_valid(phrase):
            raise ConfigurationError(
                "the mnemonic fails its checksum: a word is mistaken or out of place, "
                "or it is not a TON mnemonic without a password"
            )
        return cls(*mnemonic_to_wallet_key(phrase))

    @property
    def seed(self) -> bytes:
        return self._secret[:32]

    def sign(self, data: bytes) -> bytes:
        return bytes(sign_message(data, self._secret).signature)

    def __repr__(self) -> str:
        return f"Key(public={self.public.hex()})"


def generate_mnemonic() -> str:
    return " ".join(mnemonic_new(_WORD_COUNT))
