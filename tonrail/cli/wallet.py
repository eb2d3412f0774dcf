"""`tonrail wallet`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from tonrail.cli.connection import OPERATOR, STAFF, Reason, open_client, open_container
from tonrail.cli.printing import UNFINISHED, Json, print_json, print_line, print_table
from workflows.errors import InvalidRequest, WrongState
lazy from adapters.settings import Settings
lazy from adapters.signers.keyring import VerifiedKey
lazy from adapters.signers.signer import SignerUnavailable
lazy from adapters.signers.vault import VaultSigner
lazy from adapters.ton.highload.wallet import HighloadWallet
lazy from adapters.ton.keys import Key, generate_mnemonic
lazy from worker.container import Container
lazy from workflows.address import format_friendly_address

wallet = typer.Typer(help="The hot wallet.", no_args_is_help=True)

KEY_FILE = Path("secrets/wallet-mnemonic")


@wallet.command("create")
def create_wallet(
    file: Annotated[Path, typer.Argument(help="Where the key goes.")] = KEY_FILE,
) -> None:
    """Make a new key, in a file that only you can read. The key is never printed."""
    mnemonic = generate_mnemonic()
    write_new(file, f"{mnemonic}\n", private=True)
    print_line(
        f"The key is in {file}. Copy its 24 words to a safe place: nothing can recover them."
    )
    print_line(f"The wallet's raw address is {HighloadWallet(Key.from_mnemonic(mnemonic)).address}")
    print_line("Do not fund it yet. Next: tonrail init, or docs/keys.md to rotate to it")


@wallet.command("show")
def show_wallet(as_json: Json = False) -> None:
    """Show the active address, what the chain holds there, and how to fund it. Needs no key."""
    with open_container(as_json) as container:
        overview = container.wallet_overview.get_overview(container.get_active_address())
    if as_json:
        print_json(overview)
        return
    configuration = container.configuration
    testnet = configuration.network == "testnet"
    fields = {"Network": configuration.network, "Address": overview.address, "Raw": overview.raw}
    deployed = "yes" if overview.deployed else "no"
    print_table(None, {**fields, "Deployed": deployed, **overview.balances}.items())
    print_line()
    if not container.settings.get("DATABASE_URL"):
        print_line("This is the first wallet. After a rotation, see `tonrail wallet list`.")
    if funders := sorted(configuration.treasury.funders):
        print_line("To fund the treasury, send to that address, with no comment, from:")
        for funder in funders:
            print_line(f"  {format_friendly_address(funder, testnet=testnet)}")
        print_line("Money from anywhere else is a deposit, and waits in review.")
    else:
        print_line(
            "Before funding it, list your own wallet under treasury.funders.", colour="yellow"
        )


@wallet.command("deploy")
def deploy_wallet(
    timeout: Annotated[float, typer.Option(min=0, help="The most seconds to wait.")] = 300,
) -> None:
    """Put the funded wallet's contract on the chain. Needs the key."""
    with Container(signs=True) as container:
        deployed_now = container.wallet_deployment.deploy(timeout)
    print_line("The wallet is deployed." if deployed_now else "The wallet was deployed already.")


@wallet.command("list")
def list_wallets(as_json: Json = False) -> None:
    """Show each wallet of this installation, with its status and its balances in the ledger."""
    with open_client(STAFF, as_json) as client:
        items = client.get_json("/v1/wallets")["items"]
    if as_json:
        print_json(items)
        return
    rows = ((item["address"], item["status"], *item["balances"].values()) for item in items)
    print_table(("Address", "Status", *items[0]["balances"]), rows)


@wallet.command("rotate")
def rotate_wallet(
    address: Annotated[str, typer.Argument(help="The new wallet, from `tonrail wallet list`.")],
    reason: Reason,
    stolen: Annotated[bool, typer.Option("--stolen", help="Others may have the old key.")] = False,
    lost: Annotated[bool, typer.Option("--lost", help="Nobody has the old key.")] = False,
    old_address: Annotated[
        str | None, typer.Option("--from", help="The old wallet, if it is not the active one.")
    ] = None,
) -> None:
    """Pay from another wallet, and move the funds to it. Two operators must each run this."""
    if stolen and lost:
        raise InvalidRequest("give --stolen or --lost, not both")
    old_status = "stolen" if stolen else "lost" if lost else "retired"
    body = {"address": address, "old_address": old_address, "old_status": old_status}
    with open_client(OPERATOR) as client:
        rotation = client.post_json("/v1/wallets/rotate", {**body, "reason": reason})
    if not rotation["is_done"]:
        print_line("Recorded. Nothing changes until a second operator runs the same command.")
        raise typer.Exit(UNFINISHED)
    print_line(f"{rotation['new_address']} is active.")
    print_line(f"{rotation['old_address']} is {old_status}. Next: tonrail wallet list")


@wallet.command("import")
def import_key(
    name: Annotated[str, typer.Argument(help="The name that the key gets in Vault.")],
    file: Annotated[Path, typer.Argument(help="The file with its 24 words.")] = KEY_FILE,
) -> None:
    """Copy a key into Vault or OpenBao Transit. The wallet keeps its address."""
    words = Settings({"TONRAIL_WALLET_MNEMONIC_FILE": str(file)}).require("WALLET_MNEMONIC")
    key, signer = Key.from_mnemonic(words), VaultSigner(Settings(), name)
    signer.import_seed(key.seed)
    if VerifiedKey(f"vault:{name}", signer).public != key.public:
        raise SignerUnavailable(f"Vault key {name} is not the key in {file}")
    print_line(f"Vault has the key. Set TONRAIL_WALLET_SIGNERS=vault:{name} on signing workers.")
    print_line(f"Then move {file} offline: Vault does not give the key back.")


def write_new(path: Path, text: str, *, private: bool = False) -> None:
    """Never overwrites: the old file may be the only copy of a key."""
    try:
        path.parent.mkdir(mode=0o700 if private else 0o755, parents=True, exist_ok=True)
        descriptor = os.open(
            path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o644
        )
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
    except OSError as error:
        raise WrongState(f"cannot create {path}: {error.strerror}") from None
