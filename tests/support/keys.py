"""Wallet keys that are public: never send real funds to them."""

from nacl.bindings import crypto_sign_seed_keypair

from adapters.ton.keys import Key

MNEMONIC = (
    "chicken drastic together wear ability machine clay noodle era bar cruel spray "
    "valve nature enable fiscal allow stool you property ten fortune slim height"
)
RECOVERY_MNEMONIC = (
    "ostrich limit clump dynamic ghost wedding canvas argue gaze foster identify month "
    "avocado display almost hurt sound scale short abandon crack defense develop era"
)


def derive_key_from_seed(seed):
    return Key(*crypto_sign_seed_keypair(seed))
