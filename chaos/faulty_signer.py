"""A plug-in signer that fails in the mode that a file names, for as long as the file exists."""

import time
from contextlib import suppress
from pathlib import Path

from adapters.signers.mnemonic import MnemonicSigner

MODE_FILE_NAME = "signer-mode"
ERROR_TEXT = "injected signer outage"
_INVALID_SIGNATURE = bytes(range(64))
# A message's bytes are deleted when it ends, so they must be examined when they are stored.
CREATE_TRIGGER = f"""
    CREATE TABLE chaos_invalid_messages (hash text);
    CREATE FUNCTION chaos_record_message() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO chaos_invalid_messages VALUES (NEW.hash); RETURN NULL; END';
    CREATE TRIGGER chaos_record_message AFTER INSERT ON wallet_messages FOR EACH ROW
        WHEN (position(decode('{_INVALID_SIGNATURE.hex()}', 'hex') IN NEW.boc) > 0)
        EXECUTE FUNCTION chaos_record_message()"""
_SLOW_SECONDS = 8  # More than three quarters of a message's lifetime (10 s).


class FaultySigner(MnemonicSigner):
    name = "faulty"

    def get_public_key(self) -> bytes:
        if self._read_mode() == "down":
            raise ConnectionError(ERROR_TEXT)
        return super().get_public_key()

    def sign_hash(self, cell_hash: bytes) -> bytes:
        match self._read_mode():
            case "down":
                raise ConnectionError(ERROR_TEXT)
            case "invalid":
                return _INVALID_SIGNATURE
            case "slow":
                time.sleep(_SLOW_SECONDS)
        return super().sign_hash(cell_hash)

    def _read_mode(self) -> str | None:
        with suppress(FileNotFoundError):
            return Path(self.settings.require("CONFIG")).with_name(MODE_FILE_NAME).read_text()
        return None
