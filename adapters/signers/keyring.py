"""The wallets that this process can sign for, from `TONRAIL_WALLET_SIGNERS`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from adapters.health import track_call
from adapters.redaction import redact_secrets
from adapters.settings import Settings
from adapters.signers.signer import Signer, SignerUnavailable
from adapters.ton.highload.wallet import HighloadWallet
from workflows.configuration import WalletConfiguration
from workflows.errors import ConfigurationError


class VerifiedKey:
    """The key of `signer`. Each signature is verified here before it is used."""

    def __init__(self, label: str, signer: Signer) -> None:
        self._label, self._signer = label, signer
        with track_call("signer"), self._translate_errors():
            self.public = signer.get_public_key()
            self._verify_key = VerifyKey(self.public)

    def sign(self, data: bytes) -> bytes:
        with track_call("signer"), self._translate_errors():
            signature = self._signer.sign_hash(data)
            self._verify_key.verify(data, signature)
        return signature

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except BadSignatureError:
            cause = "its signature does not match its public key"
        except SignerUnavailable as error:
            cause = str(error)
        except Exception as error:  # A plug-in's library can raise anything.
            cause = f"{type(error).__name__}: {error}"
        else:
            return
        raise SignerUnavailable(redact_secrets(f"signer {self._label}: {cause}"))


class Keyring:
    def __init__(
        self,
        settings: Settings,
        options: WalletConfiguration,
        signer_types: Mapping[str, type[Signer]],
    ) -> None:
        """Create the configured signers. If none is listed, the mnemonic must be the wallet's."""
        self._options = options
        self._signers: dict[str, Signer] = {}
        labels = settings.get("WALLET_SIGNERS")
        for label in (labels or "mnemonic").replace(",", " ").split():
            name, _, key_name = label.partition(":")
            if name not in signer_types:
                # The value is omitted, since it may be a mnemonic in the wrong variable.
                raise ConfigurationError(
                    f"TONRAIL_WALLET_SIGNERS: entry {len(self._signers) + 1} must start with one "
                    f"of {', '.join(signer_types)}"
                )
            self._signers[label] = signer_types[name](settings, key_name)
        if not labels and options.address not in self.wallets:
            raise ConfigurationError(
                f"wallet.address is {options.address}, but the mnemonic, subwallet_id and "
                f"timeout_seconds give {min(self.wallets)}. To add that wallet for a rotation, "
                "list its key in TONRAIL_WALLET_SIGNERS"
            )

    @cached_property
    def wallets(self) -> dict[str, HighloadWallet]:
        """By address. It raises `SignerUnavailable` until every public key has been read."""
        wallets = (
            HighloadWallet(
                VerifiedKey(label, signer),
                self._options.subwallet_id,
                self._options.timeout_seconds,
            )
            for label, signer in self._signers.items()
        )
        return {wallet.address: wallet for wallet in wallets}

    def get_wallet(self, address: str) -> HighloadWallet:
        if address not in self.wallets:
            raise SignerUnavailable(f"TONRAIL_WALLET_SIGNERS has no key for wallet {address}")
        return self.wallets[address]
