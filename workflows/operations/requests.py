"""Request models, which validate and normalize a request before anything is stored."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_core import to_jsonable_python

from workflows.address import Address
from workflows.chain.recipients import ZERO_ADDRESS
from workflows.configuration import Configuration
from workflows.errors import InvalidRequest
from workflows.ledger.postings import PENDING_OUTFLOW, TREASURY
from workflows.money import TON, Currency
from workflows.operations.metadata import Metadata
from workflows.text import trim_text
from workflows.validation import Name, StrictModel, Trim, get_first_validation_error

MAX_COMMENT_BYTES = 123
WHOLE_BALANCE = "all"


@dataclass(frozen=True)
class ValidationContext:
    """The configuration and addresses that a request is validated against."""

    configuration: Configuration
    own_addresses: Container[str]


def _get_context(info: ValidationInfo) -> ValidationContext:
    if not isinstance(info.context, ValidationContext):
        raise TypeError("validate a request with `parse`, which supplies the ValidationContext")
    return info.context


def _validate_currency(code: str, info: ValidationInfo) -> str:
    known = _get_context(info).configuration.currencies
    # The native coin's ticker is now GRAM. An older jetton has the same one.
    if code == "GRAM" and code not in known:
        return TON.code
    if code not in known:
        raise ValueError(f"unknown currency {code[:100]!r}; there are {', '.join(known)}")
    return code


def _validate_amount(value: object, info: ValidationInfo) -> str:
    code = info.data.get("currency") or info.data.get("sell")
    if code is None:
        raise ValueError("needs a known currency")
    currency = _get_context(info).configuration.currencies[code]
    units = currency.parse(trim_text(value) if isinstance(value, str) else value)
    if units == 0:
        raise ValueError("must be more than zero")
    return currency.format(units)


def _validate_quote_amount(value: object, info: ValidationInfo) -> str:
    return WHOLE_BALANCE if value == WHOLE_BALANCE else _validate_amount(value, info)


def check_tier(tier: str, tiers: Sequence[str]) -> str:
    """Return `tier`, or raise ValueError if it is not one of `tiers`."""
    if tier not in tiers:
        no_tiers = "the configuration has no `tiers` above its first [table]"
        known = f"there are {', '.join(tiers)}" if tiers else no_tiers
        raise ValueError(f"unknown tier {str(tier)[:100]!r}; {known}")
    return tier


def _validate_tier(tier: str, info: ValidationInfo) -> str:
    return check_tier(tier, _get_context(info).configuration.tiers)


def _validate_recipient(text: str, info: ValidationInfo) -> str:
    context, address = _get_context(info), Address.parse(text)
    if address.testnet and context.configuration.network == "mainnet":
        raise ValueError("is a testnet address, and this is mainnet")
    if address.testnet is False and context.configuration.network == "testnet":
        raise ValueError("is a mainnet address, and this is testnet")
    if not address.raw.startswith("0:"):
        raise ValueError("is not in the basic workchain (0)")
    if address.raw == ZERO_ADDRESS:
        raise ValueError("is the zero address, where money is lost; use the owner's wallet address")
    if address.raw in context.own_addresses:
        raise ValueError("is one of the service's own addresses; use a transfer instead")
    if any(
        address.raw == currency.master for currency in context.configuration.currencies.values()
    ):
        raise ValueError("is a jetton's master contract, where money is lost")
    return text


def _validate_comment(text: str | None) -> str | None:
    if text and "\0" in text:
        raise ValueError("must not hold a NUL character")
    text = text and trim_text(text)
    if text and len(text.encode()) > MAX_COMMENT_BYTES:
        raise ValueError(f"is {len(text.encode())} bytes; the maximum is {MAX_COMMENT_BYTES}")
    return text or None


_ShortText = Annotated[str, StringConstraints(strict=True, max_length=1000), Trim]
CurrencyField = Annotated[_ShortText, AfterValidator(str.upper), AfterValidator(_validate_currency)]
AmountField = Annotated[str, BeforeValidator(_validate_amount)]
Tier = Annotated[_ShortText, AfterValidator(_validate_tier)]
Recipient = Annotated[_ShortText, AfterValidator(_validate_recipient)]
Comment = Annotated[str | None, Field(max_length=10_000), AfterValidator(_validate_comment)]


class RequestModel(StrictModel):
    # A NaN in a free-form field must not be serialized as null, so that it can be refused later.
    model_config = ConfigDict(ser_json_inf_nan="constants", validate_default=True)

    @classmethod
    @cache
    def get_defaults(cls) -> dict[str, Any]:
        """Return the defaults other than None and False, which are stored with a request."""
        return {
            name: to_jsonable_python(default)
            for name, field in cls.model_fields.items()
            if not field.is_required()
            and (default := field.get_default(call_default_factory=True)) is not None
            and default is not False
        }

    @classmethod
    def parse(cls, fields: object, context: ValidationContext) -> dict[str, Any]:
        """Validate and normalize `fields`, omitting those left at a None or False default."""
        try:
            validated = cls.model_validate(fields, context=context)
            return cls.get_defaults() | validated.model_dump(mode="json", exclude_defaults=True)
        except ValidationError as error:
            field, cause = get_first_validation_error(error)
            raise InvalidRequest(cause, field=field or "request") from None
        except ValueError:
            raise InvalidRequest("must be JSON, and not deeply nested", field="request") from None


class Request(RequestModel):
    """Subclass this, or a kind below, and set `kind` to add a kind of operation."""

    kind: ClassVar[str]
    provides: ClassVar[tuple[str, ...]] = ()
    obliges: ClassVar[tuple[str, ...]] = ()
    internal: ClassVar[bool] = False
    """Started by tonrail or an operator, never by a producer."""

    @classmethod
    def get_source_book(cls, request: dict[str, Any]) -> str:
        """Return the book from which `ledger.reserve` takes the funds of `request`."""
        return "available"


class FreeForm(Request):
    """For a configured kind that has no class: any JSON object, which moves no money."""

    model_config = ConfigDict(extra="allow")


class Money(Request):
    obliges = ("settlement",)

    currency: CurrencyField
    amount: AmountField


class Withdrawal(Money):
    kind = "withdrawal"
    provides = ("amount", "funds", "address", "recipient")

    account: Name
    address: Recipient
    comment: Comment = None
    customer: Name | None = None
    fee_included: StrictBool = False
    tier: Tier | None = None
    metadata: Metadata = None


class Transfer(Money):
    kind = "transfer"
    provides = ("amount", "funds", "delivery")

    account: Name
    to_account: Name
    customer: Name | None = None
    tier: Tier | None = None
    metadata: Metadata = None

    @field_validator("to_account")
    @classmethod
    def _validate_distinct_accounts(cls, to_account: str, info: ValidationInfo) -> str:
        if to_account == info.data.get("account"):
            raise ValueError("must differ from account")
        return to_account


class Swap(Request):
    kind = "swap"
    provides = ("amount", "funds", "quote")
    obliges = ("settlement",)

    quote_id: Name
    account: Name | None = None
    """If given, it must be the account that the quote was made for."""
    tier: Tier | None = None
    """If given, it must be the quote's."""
    metadata: Metadata = None


class Deposit(Money):
    kind = "deposit"
    provides = ("amount", "address", "arrival")
    internal = True

    address: str | None = None
    comment: str | None = None
    transaction_hash: str
    deposit_address: str | None = None
    """The customer's own address that received it. None if the hot wallet did."""


class Return(Money):
    """Sends a deposit that was not credited to an address that an operator gives."""

    kind = "return"
    provides = Withdrawal.provides
    internal = True

    deposit_id: str
    address: Recipient
    comment: Comment = None
    source: Literal["quarantine", "quarantine:addresses"]
    deposit_address: str | None = None
    customer: str | None = None
    deposit: dict[str, Any] | None = None
    """The deposit's `account`, `customer`, `held_for` and `screening`, for the approvers."""

    @classmethod
    def get_source_book(cls, request: dict[str, Any]) -> str:
        return PENDING_OUTFLOW


class Sweep(Money):
    """Moves fee revenue, or excess funds that stay in the ledger, to a cold address."""

    kind = "sweep"
    provides = Withdrawal.provides
    internal = True

    address: Recipient
    comment: Comment = None
    source: Literal["fees", "cold"]

    @field_validator("address")
    @classmethod
    def _validate_cold_address(cls, address: str, info: ValidationInfo) -> str:
        if Address.parse(address).raw not in _get_context(info).configuration.treasury.cold:
            raise ValueError("is not listed under treasury.cold in the configuration")
        return address

    @classmethod
    def get_source_book(cls, request: dict[str, Any]) -> str:
        return PENDING_OUTFLOW if request["source"] == "cold" else "fees"


class Reclaim(Money):
    """Moves stray TON, or dust deposits, to the treasury."""

    kind = "reclaim"
    provides = Transfer.provides
    internal = True

    to_account: str = TREASURY
    source: Literal["stray", "quarantine"]

    @classmethod
    def get_source_book(cls, request: dict[str, Any]) -> str:
        return str(request["source"])


class WalletMove(Money):
    """Moves money between two of the service's wallets, so it needs no funds and no screening."""

    kind = "wallet_move"
    provides = ("amount", "address", "recipient", "reservation", "screening", "move")
    internal = True

    source: str
    address: str
    purpose: Literal["forward", "gas", "expiry_proof"]

    @classmethod
    def get_source_book(cls, request: dict[str, Any]) -> str:
        return "in_flight"


class Consolidation(Money):
    """Moves credited deposits from the deposit address `address` to the hot wallet."""

    kind = "consolidation"
    provides = WalletMove.provides
    internal = True

    address: str

    @classmethod
    def get_source_book(cls, request: dict[str, Any]) -> str:
        return "deposit_addresses"


class AddressHandover(Consolidation):
    """Makes `new_wallet` the extension of the deposit address `address`. It moves only gas."""

    kind = "address_handover"

    currency: Literal["TON"] = "TON"
    amount: Literal["0"] = "0"
    old_wallet: str
    new_wallet: str


class QuoteRequest(RequestModel):
    """A request for a quote. It creates no operation and moves no money."""

    account: Name
    sell: CurrencyField
    buy: CurrencyField
    amount: Annotated[str, BeforeValidator(_validate_quote_amount)]
    """A decimal string, or `all` for the available balance less the fee."""
    slippage_bps: int | None = Field(None, ge=0, strict=True)
    customer: Name | None = None
    kind: Name | None = None
    """The kind of swap whose fee and limits apply. By default, `swap`."""
    tier: Tier | None = None


BUILT_IN_REQUESTS = (
    Withdrawal,
    Transfer,
    Swap,
    Deposit,
    Return,
    Sweep,
    Reclaim,
    WalletMove,
    Consolidation,
    AddressHandover,
)


class _CurrencyChoice(RequestModel):
    currency: CurrencyField


def parse_currency(code: object, context: ValidationContext) -> Currency:
    """Return the configured currency that `code` names, or raise `InvalidRequest`."""
    fields = _CurrencyChoice.parse({"currency": code}, context)
    return context.configuration.currencies[fields["currency"]]
