"""`tonrail init`."""

import json
import secrets
import sys
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from tonrail.cli.printing import print_line
from tonrail.cli.wallet import KEY_FILE, write_new
from workflows.errors import ConfigurationError, InvalidRequest, WrongState
lazy from adapters.aml.builtin import PROVIDERS
lazy from adapters.settings import Settings
lazy from adapters.ton.highload.wallet import HighloadWallet
lazy from adapters.ton.keys import Key
lazy from workflows.address import Address, format_friendly_address
lazy from workflows.configuration import Configuration
lazy from workflows.defaults import build_default_workflows

_DENY_LIST = "# Addresses that must never be paid or credited, one on each line.\n"
# STON.fi's v2.2 constant-product router that has the main TON/USDT pool on mainnet.
_MAIN_ROUTER = "EQCS4UEa5UaJLzOyyKieqQOQ2P9M-7kXpkO5HnP3Bv250cN3"
_PTON_MASTER = "EQBnGWMCf3-FZZq1W4IWcWiGAc3PHuZ0_H-7sad2oY00o83S"


class Network(StrEnum):
    mainnet = "mainnet"
    testnet = "testnet"


def init(
    network: Annotated[Network, typer.Option()],
    provider: Annotated[str, typer.Option(help="For AML: misttrack, scorechain or amlbot.")],
    funder: Annotated[
        list[str], typer.Option(help="Your own wallet, which funds the treasury. Repeatable.")
    ],
    cold: Annotated[
        list[str] | None, typer.Option(help="An address that sweeps may pay. Repeatable.")
    ] = None,
    wallet: Annotated[
        str | None, typer.Option(help=f"The hot wallet's address. Default: that of {KEY_FILE}.")
    ] = None,
    directory: Annotated[Path, typer.Option("--dir", help="Where the files go.")] = Path("config"),
    compose: Annotated[
        bool, typer.Option("--compose", help="Also write .env, with new passwords.")
    ] = False,
    pin_router: Annotated[
        bool | None,
        typer.Option(
            help="Enable swaps through STON.fi's main TON/USDT router. "
            "Default: ask in a terminal, otherwise no."
        ),
    ] = None,
) -> None:
    """Write a commented configuration and an empty deny list. Connects to nothing."""
    if provider not in PROVIDERS:
        raise InvalidRequest(f"must be one of {', '.join(PROVIDERS)}", field="--provider")
    address = _validate_address("--wallet", wallet or _derive_key_address(), network)
    funders = [_validate_address("--funder", text, network) for text in funder]
    cold_addresses = [_validate_address("--cold", text, network) for text in cold or ()]
    configuration = Template(
        Path(__file__).with_name("init.toml").read_text(encoding="utf-8")
    ).substitute(
        network=network.value,
        provider=provider,
        wallet=address,
        funders=json.dumps(funders),
        cold=json.dumps(cold_addresses),
        venues=_format_venues(network, is_pinned=_confirm_router(network, pin_router)),
        withdrawal=_format_default_withdrawal(network, address),
    )
    files = {directory / "tonrail.toml": configuration} | (
        {Path(".env"): _generate_passwords()} if compose else {}
    )
    if existing := next(filter(Path.exists, files), None):
        raise WrongState(f"{existing} exists already, so nothing was written")
    if not (deny_list := directory / "deny-list.txt").exists():
        files[deny_list] = _DENY_LIST
    for path, text in files.items():
        write_new(path, text, private=path.name == ".env")
        print_line(f"Wrote {path}")
    print_line(
        f"Read it through, set TONRAIL_CONFIG={directory / 'tonrail.toml'}, and run: tonrail doctor"
    )


def _confirm_router(network: Network, pin_router: bool | None) -> bool:
    """Return whether to pin the main router. If `pin_router` is None, ask in a terminal."""
    if network != Network.mainnet:
        if pin_router:
            raise InvalidRequest(f"no router is known on {network.value}", field="--pin-router")
        return False
    if pin_router is not None or not (sys.stdin.isatty() and sys.stdout.isatty()):
        return bool(pin_router)
    print_line("Swaps need a pinned router, which is trusted with the whole input of each swap.")
    print_line(f"STON.fi's main TON/USDT router: {_MAIN_ROUTER}")
    print_line(f"Its pTON master:                {_PTON_MASTER}")
    print_line("Compare both with STON.fi's own list and with an explorer (see docs/swaps.md).")
    return typer.confirm("Pin this router?", default=False)


def _format_venues(network: Network, *, is_pinned: bool) -> str:
    """Return the router's TOML table, which is commented out unless `is_pinned`."""
    if network == Network.mainnet:
        router, pton = _MAIN_ROUTER, _PTON_MASTER
        heading = ["# STON.fi's main TON/USDT router. docs/swaps.md says how to verify it."]
    else:
        router, pton, heading = "the router's address", "the address of its pTON master", []
    table = ["[[venues.stonfi.routers]]", f'address = "{router}"', f'pton = "{pton}"']
    if not is_pinned:
        heading.insert(0, "# Swaps are off until you pin a STON.fi v2 router.")
        table = [f"#   {line}" for line in table]
    return "\n".join(heading + table)


def _derive_key_address() -> str:
    mnemonic = Settings().get("WALLET_MNEMONIC")
    if mnemonic is None and not KEY_FILE.exists():
        raise ConfigurationError("there is no key: run `tonrail wallet create`, or give --wallet")
    default = Settings({"TONRAIL_WALLET_MNEMONIC_FILE": str(KEY_FILE)})
    return HighloadWallet(Key.from_mnemonic(mnemonic or default.require("WALLET_MNEMONIC"))).address


def _validate_address(option: str, text: str, network: Network) -> str:
    testnet = network == Network.testnet
    try:
        address = Address.parse(text)
    except ValueError as error:
        raise InvalidRequest(str(error), field=option) from None
    if address.testnet not in (None, testnet):
        raise InvalidRequest(f"is not a {network.value} address", field=option)
    return format_friendly_address(address.raw, testnet=testnet)


def _format_default_withdrawal(network: Network, wallet: str) -> str:
    configuration = Configuration.model_validate(
        {"network": network.value, "wallet": {"address": wallet}}
    )
    steps = build_default_workflows(configuration.currencies)["withdrawal"].model_dump(
        exclude_none=True
    )["steps"]
    return "\n".join(f"  {_format_inline(step)}," for step in steps)


def _format_inline(value: object) -> str:
    if isinstance(value, Mapping):
        return (
            f"{{ {', '.join(f'{key} = {_format_inline(item)}' for key, item in value.items())} }}"
        )
    return json.dumps(value)


def _generate_passwords() -> str:
    return (
        "# Read by Docker Compose. Keep it out of version control.\n"
        f"POSTGRES_PASSWORD={secrets.token_hex(24)}\n"
        f"REDIS_PASSWORD={secrets.token_hex(24)}\n"
        f"TONRAIL_FLOWER_AUTH=admin:{secrets.token_hex(24)}\n"
        "# Fill these in. Only AMLBot needs the last.\n"
        "TONRAIL_TONCENTER_KEY=\nTONRAIL_AML_KEY=\nTONRAIL_AML_ACCESS_ID=\n"
    )
