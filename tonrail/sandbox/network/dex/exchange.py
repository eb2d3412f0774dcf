"""Deploys the DEX's stub contracts and dispatches messages to them."""

from itertools import combinations
from math import isqrt

from tonrail.sandbox.network.cells import (
    EMPTY,
    CellUnderflow,
    Writer,
    begin_message_body,
    derive_address,
)
from tonrail.sandbox.network.chain import Chain
from tonrail.sandbox.network.dex import getters, pool, pton, router
from tonrail.sandbox.network.dex.protocol import (
    SWAP,
    TON_TRANSFER,
    Code,
    DexMode,
    derive_pool_address,
    derive_pton_wallet_address,
    sort_pool_wallets,
)
from tonrail.sandbox.network.jettons import CURRENCIES, JETTONS, Jettons, build_transfer_body
from tonrail.sandbox.network.messages import Json, Message
from tonrail.sandbox.network.stub_contract import STUB_CONTRACT_CODE, ContractActions
from tonrail.sandbox.network.tvm import GetMethodResult
from workflows.money import TON, Currency

PTON_MASTER = derive_address("pTON master")
# The second router's pools charge more, so its price is worse in both directions.
_LP_FEES = {derive_address("router"): 20, derive_address("second router"): 100}
ROUTERS = list(_LP_FEES)
# Whole coins on one side of a pool: a TON is worth 3 USDT, or 1,000 NOT.
_DEPTH = {"TON": 1_000_000, "USDT": 3_000_000, "NOT": 1_000_000_000}
_TRADER = derive_address("trader")
_STORAGE_NANOTONS = 10**9
_TRADE_GAS, _FORWARDED_GAS = 310_000_000, 240_000_000


class Exchange:
    def __init__(self, chain: Chain, jettons: Jettons) -> None:
        self.mode: DexMode = "ok"
        self._chain, self._jettons = chain, jettons

    def deploy(self) -> None:
        depth = {
            currency: _DEPTH[code] * 10**currency.decimals for code, currency in CURRENCIES.items()
        }
        self._deploy_contract(PTON_MASTER, {"kind": "pton_master"})
        for address in ROUTERS:
            self._deploy_contract(address, {"kind": "router", "address": address})
            # Each currency is in two pools.
            wallet = {"kind": "pton_wallet", "owner": address}
            self._deploy_contract(derive_pton_wallet_address(address), wallet, 2 * depth[TON])
            for jetton in JETTONS:
                self._jettons.mint(jetton, address, 2 * depth[jetton])
            for pair in combinations(depth, 2):
                self.set_pool(
                    address,
                    {
                        self.get_wallet_address(address, currency): depth[currency]
                        for currency in pair
                    },
                )

    def get_wallet_address(self, address: str, currency: Currency) -> str:
        """Return the wallet in which the router at `address` holds `currency`."""
        return (
            derive_pton_wallet_address(address)
            if currency is TON
            else self._jettons.get_wallet_address(currency, address)
        )

    def set_pool(self, address: str, reserves: dict[str, int]) -> None:
        first, second = wallets = sort_pool_wallets(*reserves)
        state = {
            "kind": "pool",
            "router": address,
            "wallets": wallets,
            "reserves": [reserves[first], reserves[second]],
            "supply": isqrt(reserves[first] * reserves[second]),
            "lp_fee": _LP_FEES[address],
            "protocol_fee": 10,
            "collected": [0, 0],
        }
        self._deploy_contract(derive_pool_address(address, *wallets), state)

    def get_reserves(self, address: str, *pair: Currency) -> dict[Currency, int]:
        currencies = {self.get_wallet_address(address, currency): currency for currency in pair}
        state = self._chain.stub_states[derive_pool_address(address, *currencies)]
        return {
            currencies[wallet]: reserve
            for wallet, reserve in zip(state["wallets"], state["reserves"], strict=True)
        }

    def inject_trade(self, address: str, sell: Currency, buy: Currency, amount: int) -> None:
        """Inject a third party's swap of `amount`, with no price limit."""
        parameters = (
            Writer()
            .write_coins(1)
            .write_address(_TRADER)
            .write_coins(0)
            .write_flag(False)
            .write_coins(0)
            .write_flag(False)
        )
        request = Writer().write_uint(SWAP, 32).write_address(self.get_wallet_address(address, buy))
        request.write_address(_TRADER).write_address(_TRADER).write_uint(
            self._chain.get_time() + 3600, 64
        )
        request.write_ref(parameters.write_uint(0, 16).write_address(None).to_cell())
        if sell is TON:
            to, value = derive_pton_wallet_address(address), amount + _TRADE_GAS
            body = begin_message_body(TON_TRANSFER, 0).write_coins(amount).write_address(_TRADER)
        else:
            self._jettons.mint(sell, _TRADER, amount)
            to, value = self._jettons.get_wallet_address(sell, _TRADER), _TRADE_GAS
            body = build_transfer_body(0, amount, address, _TRADER, _FORWARDED_GAS)
        self._chain.inject_message(
            _TRADER, to, value, body.write_maybe_ref(request.to_cell()).to_cell(), bounce=True
        )

    def handle_message(self, state: Json, message: Message, now: int) -> ContractActions:
        if message.bounced:
            return ContractActions()  # So a failure after intake is never rolled back.
        try:
            match state["kind"]:
                case "router":
                    return router.handle_message(state, message, now, self.mode, self._ensure_pool)
                case "pool":
                    return pool.handle_message(state, message, now, self.mode)
                case "pton_wallet":
                    return pton.handle_message(state, message)
        except CellUnderflow:
            return ContractActions(exit_code=Code.CELL_UNDERFLOW)
        return ContractActions(exit_code=Code.WRONG_OPCODE)

    def run_get_method(self, state: Json, method: str, stack: list[object]) -> GetMethodResult:
        return getters.run_get_method(state, method, stack, self.mode)

    def should_delay(self, state: Json) -> bool:
        return self.mode == "slow" and state["kind"] == "router"

    def _ensure_pool(self, address: str, offered: str, asked: str) -> str:
        """Return the pool's address, deploying an empty pool if none exists."""
        pool_address = derive_pool_address(address, offered, asked)
        if pool_address not in self._chain.stub_states:
            self.set_pool(address, {offered: 0, asked: 0})
        return pool_address

    def _deploy_contract(self, address: str, state: Json, nanotons: int = 0) -> None:
        self._chain.update_account(
            address,
            balance=_STORAGE_NANOTONS + nanotons,
            code=STUB_CONTRACT_CODE,
            data=EMPTY,
            state=state,
        )
