"""The `/control/` routes, which simulate external events and faults."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from tonrail.sandbox.network.cells import EMPTY, begin_message_body
from tonrail.sandbox.network.control_requests import (
    Deposit,
    DexModeRequest,
    Drain,
    Freeze,
    JettonRequest,
    Owner,
    Trade,
    parse_amount,
)
from tonrail.sandbox.network.dex.exchange import PTON_MASTER, ROUTERS
from tonrail.sandbox.network.emulated_network import FUNDER, EmulatedNetwork
from tonrail.sandbox.network.faults import ChainFault
from tonrail.sandbox.network.fields import format_error
from tonrail.sandbox.network.jettons import CURRENCIES, JETTONS, NOTIFICATION, build_transfer_body
from tonrail.sandbox.network.messages import Json
from tonrail.sandbox.network.payments import list_payments
from tonrail.sandbox.network.toncenter import BROADCAST_PATH
from workflows.money import TON

_DEPOSITS = TypeAdapter(list[Deposit])
_JETTON_GAS = 200_000_000
_NOTIFICATION_NANOTONS = 1  # What most wallet apps attach.


class ControlApi:
    def __init__(self, network: EmulatedNetwork) -> None:
        self._network = network
        self._chain, self._jettons, self._faults = network.chain, network.jettons, network.faults

    def build_routes(self) -> list[BaseRoute]:
        return [
            _build_route("GET", "network", self._get_network_info),
            _build_route("POST", "deposits", self._create_deposits),
            _build_route("GET", "balances/{address:path}", self._get_balances),
            _build_route("GET", "payments/{address:path}", self._list_payments),
            _build_route("GET", "chain", self._get_chain_state),
            _build_route("PUT", "chain", self._set_chain_mode),
            _build_route("PUT", "dex", self._set_dex_mode),
            _build_route("POST", "pool", self._execute_trade),
            _build_route("POST", "freeze", self._freeze_wallet),
            _build_route("PUT", "jetton", self._configure_jetton),
            _build_route("POST", "drain", self._drain_account),
        ]

    async def _get_network_info(self, _: object) -> Json:
        return {
            "jettons": {
                currency.code: {"master": currency.master, "decimals": currency.decimals}
                for currency in JETTONS
            },
            "router": ROUTERS[0],
            "routers": ROUTERS,
            "pton": PTON_MASTER,
            "funder": FUNDER,
        }

    async def _create_deposits(self, payload: object) -> Json:
        is_list = isinstance(payload, list)
        deposits = (
            _DEPOSITS.validate_python(payload) if is_list else [Deposit.model_validate(payload)]
        )
        if not deposits:
            raise ValueError("the list of deposits is empty")
        for deposit in deposits:
            self._inject_deposit(deposit)
        await self._chain.process_injected_messages()
        senders = [deposit.sender for deposit in deposits]
        return {"sender": senders[0]} | ({"senders": senders} if is_list else {})

    def _inject_deposit(self, deposit: Deposit) -> None:
        currency, sender = CURRENCIES[deposit.currency], deposit.sender
        amount, payload = parse_amount(currency, deposit.amount), deposit.build_payload()
        to = deposit.to or self._network.wallet
        if currency is TON:
            self._chain.inject_message(sender, to, amount, payload or EMPTY, bounce=deposit.bounce)
        elif deposit.forged:
            body = (
                begin_message_body(NOTIFICATION, deposit.query_id)
                .write_coins(amount)
                .write_address(sender)
            )
            body.write_maybe_ref(payload)
            self._chain.inject_message(
                sender, to, _NOTIFICATION_NANOTONS, body.to_cell(), bounce=deposit.bounce
            )
        else:
            self._jettons.mint(currency, sender, amount)
            forward = _NOTIFICATION_NANOTONS if deposit.notify else 0
            body = build_transfer_body(deposit.query_id, amount, to, None, forward).write_maybe_ref(
                payload
            )
            wallet = self._jettons.get_wallet_address(currency, sender)
            self._chain.inject_message(sender, wallet, _JETTON_GAS, body.to_cell(), bounce=True)

    async def _get_balances(self, payload: object) -> Json:
        owner = Owner.model_validate(payload).address
        return {
            code: currency.format(self._jettons.get_balance(currency, owner))
            for code, currency in CURRENCIES.items()
        }

    async def _list_payments(self, payload: object) -> list[Json]:
        return list_payments(
            self._chain.history, self._jettons, Owner.model_validate(payload).address
        )

    async def _get_chain_state(self, _: object) -> Json:
        return {
            "mode": self._faults.mode,
            "calls": self._faults.calls,
            "broadcasts": self._faults.calls[BROADCAST_PATH],
            "executed": self._chain.history.external_count,
        }

    async def _set_chain_mode(self, payload: object) -> Json:
        fault = ChainFault.model_validate(payload)
        self._faults.set_fault(fault)
        return {"mode": fault.mode}

    async def _set_dex_mode(self, payload: object) -> Json:
        mode = self._network.exchange.mode = DexModeRequest.model_validate(payload).mode
        self._chain.release_delayed_messages()
        return {"mode": mode}

    async def _execute_trade(self, payload: object) -> Json:
        """Trade on every router unless one is named, as arbitrage would."""
        trade = Trade.model_validate(payload)
        sell, buy, exchange = (
            CURRENCIES[trade.sell],
            CURRENCIES[trade.buy],
            self._network.exchange,
        )
        amount = parse_amount(sell, trade.amount)
        if sell is buy:
            raise ValueError(f"sell and buy must differ, but both are {sell.code}")
        if trade.router not in (None, *ROUTERS):
            raise ValueError(f"router {trade.router} is not one of {', '.join(ROUTERS)}")
        if exchange.mode in ("locked", "router_locked", "strand"):
            raise ValueError(f"cannot trade while the DEX is in mode {exchange.mode}")
        routers = [trade.router] if trade.router else ROUTERS
        for router in routers:
            exchange.inject_trade(router, sell, buy, amount)
        await self._chain.process_injected_messages()
        reserves = exchange.get_reserves(routers[0], sell, buy)
        return {
            "reserves": {
                currency.code: currency.format(reserves[currency]) for currency in (sell, buy)
            }
        }

    async def _freeze_wallet(self, payload: object) -> Json:
        freeze = Freeze.model_validate(payload)
        if freeze.currency == TON.code or not freeze.address.startswith("0:"):
            raise ValueError("only a jetton wallet of an owner in workchain 0 can be frozen")
        status = freeze.status if freeze.frozen else 0
        self._network.jetton_rules.set_status(CURRENCIES[freeze.currency], freeze.address, status)
        return {"frozen": bool(status), "status": status}

    async def _configure_jetton(self, payload: object) -> Json:
        request = JettonRequest.model_validate(payload)
        jetton, rules = CURRENCIES[request.currency], self._network.jetton_rules
        if jetton is TON:
            raise ValueError(f"currency {jetton.code} is not a jetton")
        rules.set_transfer_fee(jetton, request.transfer_fee_bps)
        rules.set_offchain_metadata(jetton, enabled=request.offchain_metadata)
        rules.set_metadata_unindexed(jetton, enabled=request.metadata_unindexed)
        return request.model_dump()

    async def _drain_account(self, payload: object) -> Json:
        drain = Drain.model_validate(payload)
        text = drain.amount.strip()
        amount = parse_amount(TON, text.removeprefix("-")) * (-1 if text.startswith("-") else 1)
        balance = self._chain.get_account(drain.address).balance
        if amount > balance:
            raise ValueError(f"amount {text} is more than the account's {TON.format(balance)} TON")
        self._chain.update_account(drain.address, balance=balance - amount)
        self._chain.save()
        return {"TON": TON.format(balance - amount)}


def _build_route(method: str, path: str, handle: Callable[[object], Awaitable[Any]]) -> Route:
    async def handle_request(request: Request) -> Response:
        try:
            payload = request.path_params if method == "GET" else _parse_body(await request.body())
            return JSONResponse(await handle(payload))
        except ValueError as error:
            return JSONResponse({"error": format_error(error)}, 422)

    return Route(f"/control/{path}", handle_request, methods=[method])


def _parse_body(data: bytes) -> object:
    try:
        return from_json(data)
    except ValueError as error:
        raise ValueError(f"the body is not JSON: {error}") from None
