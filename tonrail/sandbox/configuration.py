"""The sandbox's configuration file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from adapters.ton.keys import Key
from adapters.ton.wallet_v5.wallet import derive_salt
from tonrail.sandbox.errors import SandboxError
from tonrail.sandbox.state import write_private_file

_HEADER = """\
# The sandbox's rules. Edits are kept, and apply from its next start.
# The network is emulated; it is called "mainnet" so that everyday addresses are accepted.
"""


def create_file(
    path: Path, wallet: str, recovery_key: Key, network_info: Mapping[str, Any]
) -> None:
    """Write a configuration for the emulated network to `path`, unless it exists."""
    if path.exists():
        return
    deny_list = path.with_name("deny-list.txt")
    if not deny_list.exists():
        deny_list.write_text("# Addresses that must never be paid or credited, one on each line.\n")
    usdt = network_info["jettons"]["USDT"]
    settings = {
        "network": "mainnet",
        "wallet": {"address": wallet, "message_lifetime_seconds": 10},
        "treasury": {"funders": [network_info["funder"]]},
        "deposit_addresses": {
            "recovery_public_key": recovery_key.public.hex(),
            "salt": derive_salt(recovery_key.seed),
            "interval_seconds": 1,
        },
        "chain": {"calls_per_second": 1000, "poll_seconds": 0.5},
        "currencies": {"USDT": {"master": usdt["master"], "decimals": usdt["decimals"]}},
        "aml": {"provider": "misttrack", "calls_per_second": 1000, "deny_list": str(deny_list)},
        "venues": {
            "stonfi": {
                "routers": [{"address": network_info["router"], "pton": network_info["pton"]}]
            }
        },
    }
    write_private_file(path, _HEADER + tomli_w.dumps(settings))


def update_file(path: Path, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `changes` into the file and return the result. An unchanged file is not rewritten."""
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise SandboxError(f"{path} is not valid TOML: {error}") from error
    merged = _merge_tables(settings, changes)
    if merged != settings:
        write_private_file(path, _HEADER + tomli_w.dumps(merged))
    return merged


def _merge_tables(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge, `None` removes a key, and any other value (a list too) replaces."""
    merged = dict(table)
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(table.get(key), Mapping):
            merged[key] = _merge_tables(table[key], value)
        else:
            merged[key] = value
    return merged
