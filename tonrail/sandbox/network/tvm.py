"""The TON virtual machine, under mainnet's prices, and the real contracts that run in it."""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass

from ton_core.contrib.contracts.codes import CONTRACT_CODES
from tonpy import CellSlice, VmDict
from tonpy.data_for_tests.emulator_data import tx as bundled
from tonpy.tvm.c7 import C7
from tonpy.tvm.emulator import Emulator
from tonpy.tvm.tvm import TVM, method_name_to_id

from tonrail.sandbox.network.accounts import Account, parse_account
from tonrail.sandbox.network.cells import Cell, Writer
from tonrail.sandbox.network.messages import Message

_GETTER_GAS = 1_000_000
_NOT_DEPLOYED = -13
# Mainnet's basechain prices of May 2026. All but the first of each are in 1/65,536 nanoton.
_GAS_PRICES = (6_667, 4_369_067)  # For the first 100 units, and for each further one.
_FORWARDING_PRICES = (66_667, 4_369_067, 436_906_667)  # For a message, a bit and a cell.

ExecuteMessage = Callable[[Account, Message], tuple[Cell, Account]]


class MessageRejected(Exception):
    """The account did not accept an external message, so there is no transaction."""


@dataclass(frozen=True, slots=True)
class Slice:
    """A cell that goes on the stack as a slice."""

    cell: Cell


@dataclass(frozen=True, slots=True)
class GetMethodResult:
    """The result stack and exit code of a get-method."""

    stack: list[object]
    exit_code: int = 0
    gas_used: int = 0


def load_contract_code(name: str) -> Cell:
    return Cell(base64.b64encode(bytes.fromhex(CONTRACT_CODES[name])).decode())


def build_address_slice(raw: str | None) -> Slice:
    return Slice(Writer().write_address(raw).to_cell())


class TvmExecutor:
    def __init__(self) -> None:
        self._config = _build_config()
        self._emulator = Emulator(self._config)

    def execute(
        self, account: Account, message: Message, now: int, lt: int
    ) -> tuple[Cell, Account]:
        """Run `message` on `account`, and return the transaction and the new account."""
        emulator = self._emulator
        try:
            accepted = emulator.emulate_transaction(account.cell, message.cell, now, lt)
        except (RuntimeError, UnicodeDecodeError):
            raise MessageRejected(
                "Failed to unpack account state, or it cannot pay for import"
            ) from None
        if not accepted:
            codes = re.findall(r"exit code (-?\d+)", emulator.emulator.vm_log[-300:])
            raise MessageRejected(f"exitcode={codes[-1] if codes else 0}, steps=0, gas_used=0")
        inner = emulator.emulator
        return Cell(inner.transaction_cell), parse_account(Cell(inner.account_cell))

    def run_get_method(
        self, address: str, account: Account, method: str, stack: list[object], now: int
    ) -> GetMethodResult:
        if account.code is None:
            return GetMethodResult([*stack, method_name_to_id(method)], _NOT_DEPLOYED)
        tvm = TVM(code=account.code, data=account.data)
        context = C7(
            time=now,
            rand_seed=0,
            balance_grams=account.balance,
            global_config=self._config,
            my_code=account.code,
        )
        context.address = build_address_slice(address).cell.begin_parse()
        tvm.set_c7(context)
        tvm.set_gas_limit(_GETTER_GAS, _GETTER_GAS)
        arguments = [item.cell.begin_parse() if isinstance(item, Slice) else item for item in stack]
        tvm.set_stack([*arguments, method_name_to_id(method)])
        results = [
            Slice(item.to_cell()) if isinstance(item, CellSlice) else item
            for item in tvm.run(allow_non_success=True)
        ]
        return GetMethodResult(results, tvm.exit_code, tvm.gas_used)


def _build_config() -> Cell:
    """Build tonpy's old mainnet configuration with TVM version 11 and the prices of May 2026."""
    config = VmDict(32, False, Cell(bundled["config"]))
    version = Writer().write_uint(0xC4, 8).write_uint(11, 32).write_uint(494, 64)
    # A dictionary with the one key 0: the start time, then bit and cell prices for each chain.
    storage = Writer().write_bits("110100000").write_uint(0xCC, 8).write_uint(0, 32)
    for value in (0, 135, 1_000, 500_000):
        storage.write_uint(value, 64)
    flat_price, gas_price = _GAS_PRICES
    gas = (
        Writer()
        .write_uint(0xD1, 8)
        .write_uint(100, 64)
        .write_uint(flat_price, 64)
        .write_uint(0xDE, 8)
    )
    # The price; the limits for a transaction, a special one, credit and a block; storage debts.
    for value in (gas_price, 10**6, 10**6, 10_000, 10**7, 10**8, 10**9):
        gas.write_uint(value, 64)
    forwarding = Writer().write_uint(0xEA, 8)
    for value in _FORWARDING_PRICES:
        forwarding.write_uint(value, 64)
    forwarding.write_uint(98_304, 32).write_uint(21_845, 16).write_uint(21_845, 16)
    for number, parameter in {8: version, 18: storage, 21: gas, 25: forwarding}.items():
        config.set_ref(number, parameter.to_cell())
    return config.get_cell()
