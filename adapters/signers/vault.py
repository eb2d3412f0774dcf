"""A key in the Transit engine of Vault or OpenBao, which signs without disclosing it."""

import json
import re
import secrets
from base64 import b64decode, b64encode
from typing import Any

lazy from Cryptodome.Cipher import AES, PKCS1_OAEP
lazy from Cryptodome.Hash import SHA256
lazy from Cryptodome.PublicKey import RSA

from adapters.http import Http, HttpFailure
from adapters.settings import Settings
from adapters.signers.signer import Signer, SignerUnavailable
from workflows.errors import ConfigurationError

_TIMEOUT_SECONDS = 5
# A later version of a Transit key is another key, and so another wallet.
_KEY_VERSION = 1
_PKCS8_ED25519_PREFIX = bytes.fromhex("302e020100300506032b657004220420")
_STATUS_HINTS = {
    403: "TONRAIL_VAULT_TOKEN has expired, or its policy does not allow this",
    404: "there is no such key or mount",
}


class VaultSigner(Signer):
    name = "vault"

    def __init__(self, settings: Settings, key_name: str) -> None:
        super().__init__(settings, key_name)
        if not re.fullmatch(r"\w[\w.-]*", key_name):
            raise ConfigurationError(
                f"the Vault key name {key_name!r} must be letters, digits, '_', '.' and '-', "
                "as in vault:hot-wallet"
            )
        mount = settings.get("VAULT_MOUNT") or "transit"
        self._url = f"{settings.require('VAULT_URL').rstrip('/')}/v1/{mount.strip('/')}"
        self._http = Http(timeout_seconds=_TIMEOUT_SECONDS)

    def get_public_key(self) -> bytes:
        key = self._call_api("GET", f"keys/{self.key_name}")
        if key["type"] != "ed25519" or key["derived"]:
            raise SignerUnavailable(f"Vault key {self.key_name} must be ed25519, and not derived")
        return b64decode(key["keys"][str(_KEY_VERSION)]["public_key"])

    def sign_hash(self, cell_hash: bytes) -> bytes:
        body = {"input": b64encode(cell_hash).decode(), "key_version": _KEY_VERSION}
        signature = self._call_api("POST", f"sign/{self.key_name}", body)["signature"]
        return b64decode(signature.rpartition(":")[2])

    def import_seed(self, seed: bytes) -> None:
        """Create the key in Vault from the Ed25519 `seed`, which is sent encrypted."""
        wrapping_key = RSA.import_key(self._call_api("GET", "wrapping_key")["public_key"])
        session_key = secrets.token_bytes(32)
        ciphertext = PKCS1_OAEP.new(wrapping_key, SHA256).encrypt(session_key)
        cipher = AES.new(session_key, AES.MODE_KWP)
        ciphertext += cipher.seal(_PKCS8_ED25519_PREFIX + seed)
        body = {
            "type": "ed25519",
            "hash_function": "SHA256",
            "ciphertext": b64encode(ciphertext).decode(),
        }
        self._call_api("POST", f"keys/{self.key_name}/import", body)

    def _call_api(self, method: str, path: str, body: object = None) -> Any:
        # Read for each call, so that a token file that Vault Agent renews takes effect.
        headers = {"X-Vault-Token": self.settings.require("VAULT_TOKEN")}
        try:
            response = self._http.request(method, f"{self._url}/{path}", json=body, headers=headers)
        except HttpFailure as error:
            raise SignerUnavailable(f"Vault did not answer: {error}") from None
        if response.status not in (200, 204):
            cause = _STATUS_HINTS.get(response.status) or response.body[:200].decode(
                errors="replace"
            )
            raise SignerUnavailable(
                f"Vault answered {method} {path} with {response.status}: {cause.strip()}"
            )
        return json.loads(response.body)["data"] if response.body else None
