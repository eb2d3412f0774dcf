"""`tonrail deposit-address`."""

from pathlib import Path
from typing import Annotated

import typer

from tonrail.cli.connection import OPERATOR, PRODUCER, STAFF, Reason, open_client, open_container
from tonrail.cli.printing import Json, print_json, print_line, print_table
from tonrail.cli.wallet import write_new
from tonrail_client.session import quote_segment
from workflows.address import Address
from workflows.errors import InvalidRequest
lazy from adapters.settings import Settings
lazy from adapters.ton.keys import Key, generate_mnemonic
lazy from adapters.ton.wallet_v5.wallet import derive_salt
lazy from worker.container import Container
lazy from worker.services.address_recovery import AddressRecovery, RecoveryTarget
lazy from workflows.chain.address_requests import Handover
lazy from workflows.operations.requests import parse_currency

app = typer.Typer(help="Customers' own deposit addresses.", no_args_is_help=True)

_KEY_FILE = Path("secrets/recovery-mnemonic")

DepositAddress = Annotated[str, typer.Argument(help="A deposit address.")]
KeyFile = Annotated[Path, typer.Option("--key-file", help="The recovery key's 24 words.")]
Account = Annotated[str | None, typer.Option(help="Its account, if it is not deployed yet.")]
Customer = Annotated[str | None, typer.Option(help="If it differs from the account.")]
InitialWallet = Annotated[
    str | None,
    typer.Option(help="The wallet that was active when it was issued. Default: wallet.address."),
]


@app.command("get")
def get_address(account: str, customer: Customer = None, as_json: Json = False) -> None:
    """Show the address to which a customer pays with no comment. The first call issues it."""
    with open_client(PRODUCER, as_json) as client:
        details = client.get_deposit_address(account, customer)
    if as_json:
        print_json(details)
    else:
        print_table(None, {"Address": details["address"], **details["links"]}.items())


@app.command("show")
def show_address(address: DepositAddress, as_json: Json = False) -> None:
    """Show whose an address is, and what the ledger says that it holds."""
    with open_client(STAFF, as_json) as client:
        report = client.get_json(f"/v1/deposit-addresses/{quote_segment(address)}")
    if as_json:
        print_json(report)
        return
    funds = report.pop("funds")
    print_table(
        None, ((name.replace("_", " ").capitalize(), value) for name, value in report.items())
    )
    print_line()
    rows = ((code, *amounts.values()) for code, amounts in funds.items())
    print_table(("Currency", "Balance", "Uncleared", "Cleared"), rows, right=(1, 2, 3))


@app.command("audit")
def audit_address(address: DepositAddress) -> None:
    """Compare an address with the chain ahead of its turn, which finds a missed deposit."""
    with open_client(OPERATOR) as client:
        client.post_json(f"/v1/deposit-addresses/{quote_segment(address)}/audit", {})
    print_line("A worker compares it within seconds. A missed deposit then starts as usual.")


@app.command("hand-over")
def hand_over_addresses(
    wallet: Annotated[str, typer.Argument(help="A former wallet, from `tonrail wallet list`.")],
    reason: Reason,
) -> None:
    """Have a former wallet pass all its addresses to the active one, so that its key can go."""
    with open_client(OPERATOR) as client:
        body = {"wallet": wallet, "reason": reason}
        progress = client.post_json("/v1/deposit-addresses/hand-over", body)
    print_line(f"Addresses left to hand over: {progress['address_count']}. Repeat this to check.")


@app.command("create-key")
def create_recovery_key(
    file: Annotated[Path, typer.Argument(help="Where the key goes.")] = _KEY_FILE,
) -> None:
    """Make a recovery key, and print the configuration that turns deposit addresses on."""
    mnemonic = generate_mnemonic()
    write_new(file, f"{mnemonic}\n", private=True)
    key = Key.from_mnemonic(mnemonic)
    typer.echo(f"# The recovery key is in {file}. Keep it offline: it can empty every address.")
    typer.echo("[deposit_addresses]")
    typer.echo(f'recovery_public_key = "{key.public.hex()}"')
    typer.echo(f'salt = "{derive_salt(key.seed)}"')


@app.command("recover")
def recover_funds(
    address: DepositAddress,
    recipient: Annotated[str, typer.Option("--to", help="Where the funds go.")],
    currency_code: Annotated[str, typer.Option("--currency")],
    amount: Annotated[str | None, typer.Option(help="Default: all that it can send.")] = None,
    key_file: KeyFile = _KEY_FILE,
    account: Account = None,
    customer: Customer = None,
    initial_wallet: InitialWallet = None,
) -> None:
    """Send an address's funds with the recovery key alone. It needs no database."""
    with open_container() as container:
        currency = parse_currency(currency_code, container.validation_context)
        try:
            units = None if amount is None else currency.parse(amount)
        except ValueError as error:
            raise InvalidRequest(str(error), field="amount") from None
        target = _build_target(container, address, account, customer, initial_wallet)
        delivered = _build_recovery(container, key_file).send_funds(
            target, _parse_address(container, recipient, "to"), currency, units
        )
    print_line(f"{currency.describe(delivered)} reached {recipient}.")
    print_line("A running service stops signing until this is resolved: tonrail unknown list")


@app.command("reassign")
def reassign_address(
    address: DepositAddress,
    old_wallet: Annotated[str, typer.Option("--from", help="The wallet whose key is lost.")],
    new_wallet: Annotated[str, typer.Option("--to", help="The active wallet.")],
    key_file: KeyFile = _KEY_FILE,
    account: Account = None,
    customer: Customer = None,
    initial_wallet: InitialWallet = None,
) -> None:
    """Give an address to another hot wallet with the recovery key, if its own key is lost."""
    with open_container() as container:
        handover = Handover(
            _parse_address(container, old_wallet, "from").raw,
            _parse_address(container, new_wallet, "to").raw,
        )
        target = _build_target(container, address, account, customer, initial_wallet or old_wallet)
        _build_recovery(container, key_file).hand_over_address(target, handover)
    print_line(f"{new_wallet} can now send from {address}.")


def _build_recovery(container: Container, key_file: Path) -> AddressRecovery:
    words = Settings({"TONRAIL_WALLET_MNEMONIC_FILE": str(key_file)}).require("WALLET_MNEMONIC")
    return AddressRecovery(container.standalone_chain, Key.from_mnemonic(words))


def _build_target(
    container: Container,
    address: str,
    account: str | None,
    customer: str | None,
    initial_wallet: str | None,
) -> RecoveryTarget:
    configuration = container.configuration
    wallets = [configuration.wallet.address]
    if initial_wallet:
        wallets.append(_parse_address(container, initial_wallet, "initial_wallet").raw)
    salt = configuration.deposit_addresses.salt if configuration.deposit_addresses else None
    raw_address = _parse_address(container, address, "address").raw
    return RecoveryTarget(raw_address, account, customer, wallets, salt)


def _parse_address(container: Container, text: str, field: str) -> Address:
    network = container.configuration.network
    try:
        address = Address.parse(text)
    except ValueError as error:
        raise InvalidRequest(str(error), field=field) from None
    if address.testnet not in (None, network == "testnet") or not address.raw.startswith("0:"):
        raise InvalidRequest(f"is not in the basic workchain of {network}", field=field)
    return address
