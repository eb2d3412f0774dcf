"""A key in the worker's memory, derived from 24 words."""

from adapters.settings import Settings
from adapters.signers.signer import Signer
from adapters.ton.keys import Key


class MnemonicSigner(Signer):
    """`mnemonic` reads TONRAIL_WALLET_MNEMONIC, and `mnemonic:b` TONRAIL_WALLET_B_MNEMONIC."""

    name = "mnemonic"

    def __init__(self, settings: Settings, key_name: str) -> None:
        super().__init__(settings, key_name)
        setting = f"WALLET_{key_name.upper()}_MNEMONIC" if key_name else "WALLET_MNEMONIC"
        self._key = Key.from_mnemonic(settings.require(setting))

    def get_public_key(self) -> bytes:
        return self._key.public

    def sign_hash(self, cell_hash: bytes) -> bytes:
        return self._key.sign(cell_hash)
