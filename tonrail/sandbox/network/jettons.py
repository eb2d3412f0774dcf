"""The two jettons: real masters and wallets, and direct access to their balances."""

from dataclasses import dataclass
from typing import cast

from tonrail.sandbox.network.accounts import Account
from tonrail.sandbox.network.cells import (
    EMPTY,
    Cell,
    Reader,
    Writer,
    begin_message_body,
    compute_cell_hash,
    derive_address,
)
from tonrail.sandbox.network.chain import Chain
from tonrail.sandbox.network.tvm import Slice, build_address_slice, load_contract_code
from workflows.money import TON, USDT, Currency

# USDT's master has its mainnet address, so the built-in currency needs no configuration.
JETTONS = (USDT, Currency("NOT", 9, derive_address("NOT master")))
CURRENCIES = {currency.code: currency for currency in (TON, *JETTONS)}
JETTONS_BY_MASTER = {str(jetton.master): jetton for jetton in JETTONS}

TRANSFER = 0x0F8A7EA5
INTERNAL_TRANSFER = 0x178D4519
NOTIFICATION = 0x7362D09C
EXCESSES = 0xD53276DB

WALLET_CODE = load_contract_code("jetton_wallet_stablecoin_v2")
WALLET_CODE_HASH = compute_cell_hash(WALLET_CODE)
_STORAGE_NANOTONS = 10_000_000


@dataclass(frozen=True, slots=True)
class JettonWallet:
    balance: int
    owner: str
    master: str

    def to_cell(self) -> Cell:
        writer = Writer().write_coins(self.balance)
        return writer.write_address(self.owner).write_address(self.master).to_cell()


def parse_jetton_wallet(account: Account) -> JettonWallet | None:
    """Parse the data of `account`. Return None unless it is a deployed jetton wallet."""
    if account.data is None or account.code_hash != WALLET_CODE_HASH:
        return None
    data = Reader(account.data)
    return JettonWallet(data.read_coins(), str(data.read_address()), str(data.read_address()))


def build_transfer_body(
    query_id: int, amount: int, to: str | None, excesses_to: str | None, forward_nanotons: int
) -> Writer:
    """Build a jetton transfer body, up to its forward payload."""
    body = (
        begin_message_body(TRANSFER, query_id)
        .write_coins(amount)
        .write_address(to)
        .write_address(excesses_to)
    )
    return body.write_flag(False).write_coins(forward_nanotons)


class Jettons:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._wallets: dict[tuple[str, str], str] = {}

    def deploy_masters(self) -> None:
        code = load_contract_code("jetton_master_stablecoin_v2")
        data = (
            Writer().write_coins(10**30).write_address(derive_address("issuer")).write_address(None)
        )
        data.write_ref(WALLET_CODE).write_ref(EMPTY)
        for jetton in JETTONS:
            self._chain.update_account(
                str(jetton.master), balance=100 * 10**9, code=code, data=data.to_cell()
            )

    def get_wallet_address(self, jetton: Currency, owner: str) -> str:
        key = (str(jetton.master), owner)
        if key not in self._wallets:
            result = self._chain.run_get_method(
                key[0], "get_wallet_address", [build_address_slice(owner)]
            )
            self._wallets[key] = str(Reader(cast(Slice, result.stack[0]).cell).read_address())
        return self._wallets[key]

    def get_balance(self, currency: Currency, owner: str) -> int:
        if currency.master is None:
            return self._chain.get_account(owner).balance
        data = self._chain.get_account(self.get_wallet_address(currency, owner)).data
        return 0 if data is None else Reader(data).read_coins()

    def mint(self, jetton: Currency, owner: str, amount: int) -> None:
        """Add jettons to an owner's wallet with no transaction, deploying it if necessary."""
        address = self.get_wallet_address(jetton, owner)
        wallet = JettonWallet(self.get_balance(jetton, owner) + amount, owner, str(jetton.master))
        self._chain.update_account(
            address,
            balance=max(self._chain.get_account(address).balance, _STORAGE_NANOTONS),
            code=WALLET_CODE,
            data=wallet.to_cell(),
        )
