"""Request models of the control routes."""

from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from tonrail.sandbox.network.cells import Cell, build_comment_cell, derive_address, from_boc
from tonrail.sandbox.network.dex.protocol import DexMode
from tonrail.sandbox.network.fields import RawAddress
from tonrail.sandbox.network.jettons import CURRENCIES
from workflows.money import Currency

# Far below what a balance can hold, so that no run of controls overflows one.
_MAX_COINS = 10**15
_MAX_COMMENT_LENGTH = 8_000


def _parse_currency_code(text: str) -> str:
    code = text.strip().upper()
    if code not in CURRENCIES:
        raise ValueError(f"must be one of {', '.join(CURRENCIES)}")
    return code


CurrencyCode = Annotated[str, AfterValidator(_parse_currency_code)]


def parse_amount(currency: Currency, amount: str) -> int:
    try:
        parsed = currency.parse(amount)
    except ValueError as error:
        raise ValueError(f"amount {error}") from None
    if not 0 < parsed <= _MAX_COINS * 10**currency.decimals:
        raise ValueError(f"amount must be above zero and at most {_MAX_COINS}")
    return parsed


class ControlRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Deposit(ControlRequest):
    currency: CurrencyCode
    amount: str
    comment: str | None = Field(None, max_length=_MAX_COMMENT_LENGTH)
    body: str | None = Field(None, max_length=65_535)
    sender: RawAddress = derive_address("depositor")
    to: RawAddress | None = None
    bounce: bool = False
    notify: bool = True
    forged: bool = False
    query_id: int = Field(0, ge=0, lt=2**64)

    @model_validator(mode="after")
    def _validate_deposit(self) -> Self:
        """Validate before injection, so that one invalid deposit rejects the whole list."""
        parse_amount(CURRENCIES[self.currency], self.amount)
        if self.comment and self.body:
            raise ValueError("give a comment or a body, not both")
        if self.currency == "TON" and self.forged:
            raise ValueError("only a jetton deposit can be forged")
        if self.currency != "TON" and "-1:" in self.sender + (self.to or ""):
            raise ValueError("jettons move only in workchain 0")
        self.build_payload()
        return self

    def build_payload(self) -> Cell | None:
        if self.body is None:
            return build_comment_cell(self.comment) if self.comment else None
        try:
            cell = from_boc(self.body)
        except ValueError as error:
            raise ValueError(f"body {error}") from None
        if cell.get_depth() > 400:
            raise ValueError("body is nested more than 400 cells deep")
        return cell


class DexModeRequest(ControlRequest):
    mode: DexMode


class Trade(ControlRequest):
    sell: CurrencyCode
    buy: CurrencyCode
    amount: str
    router: RawAddress | None = None


class Freeze(ControlRequest):
    address: RawAddress
    currency: CurrencyCode
    frozen: bool = True
    status: int = Field(3, ge=0, le=3)


class JettonRequest(ControlRequest):
    currency: CurrencyCode
    transfer_fee_bps: int = Field(0, ge=0, le=10_000)
    offchain_metadata: bool = False
    metadata_unindexed: bool = False


class Drain(ControlRequest):
    address: RawAddress
    amount: str


class Owner(ControlRequest):
    address: RawAddress
