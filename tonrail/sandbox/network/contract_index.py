"""What Toncenter's index says about contracts: interfaces, jetton wallets and jetton masters."""

from collections.abc import Container, Iterable, Iterator

from tonrail.sandbox.network.accounts import Account
from tonrail.sandbox.network.cells import Reader, compute_cell_hash
from tonrail.sandbox.network.emulated_network import EmulatedNetwork
from tonrail.sandbox.network.jettons import JETTONS_BY_MASTER, WALLET_CODE_HASH, parse_jetton_wallet
from tonrail.sandbox.network.messages import Json
from workflows.money import USDT

_STUB_INTERFACES = {
    "router": ["stonfi_router", "stonfi_router_v2"],
    "pool": ["jetton_master", "stonfi_pool_v2"],
    "pton_master": ["jetton_master"],
    "pton_wallet": ["jetton_wallet"],
}


class ContractIndex:
    def __init__(self, network: EmulatedNetwork) -> None:
        self._chain, self._index, self._rules = network.chain, network.index, network.jetton_rules
        self._owners: dict[str, tuple[Account, str | None]] = {}

    def detect_interfaces(self, address: str) -> list[str]:
        if wallet := parse_jetton_wallet(self._index.get_account(address)):
            # For a code hash that it knows, such as USDT's, Toncenter gives only the specific name.
            return ["jetton_wallet_governed" if wallet.master == USDT.master else "jetton_wallet"]
        if address in JETTONS_BY_MASTER:
            return ["jetton_master"]
        state = self._chain.stub_states.get(address)
        return _STUB_INTERFACES[state["kind"]] if state else []

    def iter_owned_wallets(self, owners: Container[str]) -> Iterator[str]:
        """Yield the address of each jetton wallet of `owners`. Only changed accounts are parsed."""
        for address, account in self._chain.accounts.items():
            parsed_account, owner = self._owners.get(address, (None, None))
            if owner is None and parsed_account is not account:
                wallet = parse_jetton_wallet(account)
                owner = wallet.owner if wallet else None
                self._owners[address] = account, owner
            if owner and owner in owners:
                yield address

    def iter_jetton_wallets(self, addresses: Iterable[str]) -> Iterator[Json]:
        """Yield a row for each of `addresses` that is a deployed jetton wallet."""
        for address in addresses:
            account = self._index.get_account(address)
            if wallet := parse_jetton_wallet(account):
                yield _render_contract(address, account) | {
                    "balance": str(wallet.balance),
                    "owner": wallet.owner.upper(),
                    "jetton": wallet.master.upper(),
                }

    def select_indexed_masters(self, masters: Iterable[str]) -> set[str]:
        """Return those of `masters` whose off-chain metadata Toncenter has fetched."""
        return set(filter(self._rules.is_metadata_indexed, masters))

    def iter_jetton_masters(self, addresses: Iterable[str]) -> Iterator[Json]:
        """Yield a row for each of `addresses` that is a jetton master."""
        for address in addresses:
            account = self._index.get_account(address)
            if address in JETTONS_BY_MASTER and account.data is not None:
                data = Reader(account.data)
                yield _render_contract(address, account) | {
                    "total_supply": str(data.read_coins()),
                    "admin_address": str(data.read_address()).upper(),
                    "mintable": True,
                    "jetton_content": self._rules.get_content(JETTONS_BY_MASTER[address]),
                    "jetton_wallet_code_hash": WALLET_CODE_HASH,
                }


def render_jetton_metadata(masters: Iterable[str]) -> Json:
    """Render the `metadata` of `masters`, which includes what Toncenter fetched off-chain."""
    metadata = {}
    for master in masters:
        jetton = JETTONS_BY_MASTER[master.lower()]
        token_info = {
            "valid": True,
            "type": "jetton_masters",
            "symbol": jetton.code,
            "extra": {"decimals": str(jetton.decimals)},
        }
        metadata[master.upper()] = {"is_indexed": True, "token_info": [token_info]}
    return metadata


def _render_contract(address: str, account: Account) -> Json:
    return {
        "address": address.upper(),
        "code_hash": account.code_hash,
        "data_hash": account.data and compute_cell_hash(account.data),
        "last_transaction_lt": str(account.last_lt),
    }
