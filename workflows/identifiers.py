"""Ids that the application computes before a commit. They sort by time."""

import secrets
import time


def generate_id(prefix: str) -> str:
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(7)}"


def derive_deposit_id(chain_time: int, lt: int, transaction_hash: str) -> str:
    """Return the operation id of the deposit in a chain transaction, the same after any restore.

    `chain_time` is in whole seconds, so the low bits of `lt` order the deposits of one second.
    """
    return f"op_{chain_time * 10**6:014x}{lt % 2**32:08x}{transaction_hash[:12]}"
