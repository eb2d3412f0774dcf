"""A wallet as the chain shows it. This needs neither the database nor the wallet's key."""

from dataclasses import dataclass

from adapters.ton.toncenter.client import Toncenter
from workflows.address import format_friendly_address
from workflows.configuration import Configuration


@dataclass(frozen=True, slots=True)
class WalletOverview:
    address: str
    raw: str
    deployed: bool
    balances: dict[str, str]
    """Decimal strings, by currency code."""


class WalletOverviewService:
    def __init__(self, configuration: Configuration, chain: Toncenter) -> None:
        self._configuration, self._chain = configuration, chain

    def get_overview(self, raw_address: str) -> WalletOverview:
        chain = self._chain
        state = chain.get_account_states([raw_address])[raw_address]
        balances = {
            code: currency.format(
                chain.get_jetton_balance(chain.jetton_wallet(currency.master, raw_address))
                if currency.master
                else state.balance
            )
            for code, currency in self._configuration.currencies.items()
        }
        testnet = self._configuration.network == "testnet"
        address = format_friendly_address(raw_address, testnet=testnet)
        return WalletOverview(address, raw_address, state.active, balances)
