"""A deposit address: a Wallet v5r1 whose initial data names a hot wallet as its extension."""

import hashlib
from dataclasses import dataclass

from pytoniq_core import Builder, Cell

from adapters.ton.highload.messages import build_external_message
from adapters.ton.highload.wallet import SignedMessage
from adapters.ton.keys import SigningKey
from adapters.ton.wallet_v5.code import CODE
from workflows.chain.address_requests import AddressRequest, build_signed_payload

_DERIVATION_PREFIX = b"tonrail deposit address salt"


@dataclass(frozen=True, slots=True)
class DepositWallet:
    """All three fields are part of the address."""

    recovery_public_key: bytes
    initial_extension: str
    index: int
    """Its high half is the initial seqno, and its low half the wallet id."""

    @property
    def address(self) -> str:
        return f"0:{self.build_state_init().hash.hex()}"

    def build_state_init(self) -> Cell:
        extensions = (
            Builder()
            .store_bits("10")  # A dictionary whose only key is stored as a long label.
            .store_uint(256, 9)
            .store_bytes(bytes.fromhex(self.initial_extension.removeprefix("0:")))
            .store_bit(1)
        )
        data = (
            Builder()
            .store_bit(1)  # Signatures are allowed.
            .store_uint(self.index, 64)
            .store_bytes(self.recovery_public_key)
            .store_maybe_ref(extensions.end_cell())
        )
        return Builder().store_bits("00110").store_ref(CODE).store_ref(data.end_cell()).end_cell()


def sign_recovery_message(
    key: SigningKey,
    address: str,
    request: AddressRequest,
    *,
    index: int,
    expires_at: int,
    state_init: Cell | None,
) -> SignedMessage:
    """Return the external message that runs `request`. `index` has the current seqno."""
    payload = build_signed_payload(request, *divmod(index, 2**32), expires_at)
    body = Builder().store_cell(payload).store_bytes(key.sign(payload.hash)).end_cell()
    boc = build_external_message(address, body, state_init).to_boc()
    return SignedMessage(build_external_message(address, body).hash.hex(), boc)


def derive_salt(recovery_seed: bytes) -> str:
    """Return `deposit_addresses.salt`, which the recovery key can then always reproduce."""
    return hashlib.sha256(_DERIVATION_PREFIX + recovery_seed).hexdigest()[:32]
