"""The schema of the TOML file. Service URLs and secrets come from the environment instead."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AnyHttpUrl, ConfigDict, Field, StringConstraints, model_validator

from workflows.chain.loss_limits import LossLimits
from workflows.compliance.screening import Policy
from workflows.engine.run import Status
from workflows.errors import WrongState
from workflows.money import TON, USDT, Currency
from workflows.validation import RawAddress, ReasonText, StrictModel

CurrencyCode = Annotated[str, StringConstraints(pattern=r"^[A-Z][A-Z0-9]{1,15}$")]
Kind = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]{0,63}$")]
Label = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
"""The name of a tier, a signal or a counter."""

SUBWALLET_ID, WALLET_TIMEOUT_SECONDS = 0x10AD, 3600

_DEFAULT_CONSOLIDATION_THRESHOLDS = {"TON": "1", "USDT": "5"}

NO_LIMIT = "none"
"""In place of an amount for one currency, states that the rule sets no limit for it."""


class WalletConfiguration(StrictModel):
    address: RawAddress
    subwallet_id: int = Field(SUBWALLET_ID, ge=0, lt=2**32)
    timeout_seconds: int = Field(WALLET_TIMEOUT_SECONDS, ge=60, le=86_400)
    message_lifetime_seconds: int = Field(180, ge=2)
    messages_in_flight: int = Field(8, ge=1, le=16)
    max_attempts: int = Field(5, ge=1, le=100)

    @property
    def restore_wait_seconds(self) -> float:
        """How long a message lost in a database restore can still be accepted, plus a margin."""
        return self.message_lifetime_seconds * 1.25

    @model_validator(mode="after")
    def _validate_message_lifetime(self) -> Self:
        if self.message_lifetime_seconds > self.timeout_seconds - 30:
            raise ValueError(
                "message_lifetime_seconds must be 30 or more below timeout_seconds: "
                f"got {self.message_lifetime_seconds} and {self.timeout_seconds}"
            )
        return self


class TreasuryConfiguration(StrictModel):
    funders: frozenset[RawAddress] = frozenset()
    cold: frozenset[RawAddress] = frozenset()

    @property
    def own_addresses(self) -> frozenset[str]:
        return self.funders | self.cold


class DepositAddressConfiguration(StrictModel):
    recovery_public_key: str = Field(pattern=r"^[0-9a-f]{64}$")
    salt: str = Field(min_length=16, max_length=255)
    consolidate_from: dict[CurrencyCode, str] = Field({})
    interval_seconds: float = Field(60, ge=0, le=86_400)

    @property
    def recovery_key(self) -> bytes:
        return bytes.fromhex(self.recovery_public_key)

    @property
    def pinned_values(self) -> dict[str, str]:
        """What every issued address depends on, by key path."""
        return {
            "deposit_addresses.recovery_public_key": self.recovery_public_key,
            "deposit_addresses.salt": self.salt,
        }


class LimitsConfiguration(StrictModel):
    unreviewed_outflow: dict[CurrencyCode, str] = Field({})
    failure_cost: str = "1"


class ChainConfiguration(StrictModel):
    calls_per_second: float | None = Field(None, gt=0)
    poll_seconds: float = Field(2, ge=0.05, le=30)
    timeout_seconds: float = Field(10, gt=0, le=30)


class JettonConfiguration(StrictModel):
    master: RawAddress
    decimals: int = Field(ge=0, le=30, strict=True)
    decimals_confirmed: bool = Field(False, strict=True)
    """Accepts `decimals` if the indexer has no metadata to verify them with."""
    # Amounts for the default workflows. `check_jetton_amounts` validates them.
    min_amount: str | None = None
    min_fee: str | None = None
    review_from: str | None = None
    min_deposit: str | None = None
    deposit_review_from: str | None = None


class AmlConfiguration(StrictModel):
    provider: str | None = None
    calls_per_second: float | None = Field(None, gt=0)
    timeout_seconds: float = Field(60, gt=0, le=120)
    asset: str = "TON"
    deny_list: Path | None = None
    approvals: int = Field(2, ge=1, le=2)
    policy: Policy = Policy()


class SwapConfiguration(StrictModel):
    quote_seconds: float = Field(30, gt=0, le=600)
    deadline_seconds: int = Field(600, ge=5, le=3600)
    slippage_bps: int = Field(50, ge=0, le=5000)
    max_slippage_bps: int = Field(500, ge=0, le=5000)
    max_price_impact_bps: int = Field(300, ge=0, le=5000)
    max_price_deviation_bps: int = Field(1000, ge=100, le=10_000)
    price_window_seconds: float = Field(600, ge=1, le=86_400)


class EngineConfiguration(StrictModel):
    lease_seconds: float = Field(8, ge=1, le=300)


class Condition(StrictModel):
    currency: str | tuple[str, ...] | None = None
    tier: str | tuple[str, ...] | None = None
    amount_at_least: str | dict[str, str] | None = None
    amount_below: str | dict[str, str] | None = None


class StepDefinition(StrictModel):
    """A configured step. Extra keys are its parameters, validated by the handler's model."""

    model_config = ConfigDict(extra="allow")

    use: str
    when: Condition | None = None

    @property
    def tiers(self) -> tuple[str, ...] | None:
        """The tiers that `when` names, or None if the step applies to every tier."""
        tier = self.when.tier if self.when else None
        return (tier,) if isinstance(tier, str) else tier

    @property
    def amount_condition(self) -> Condition | None:
        """`when`, or None if it has no condition on the currency or the amount."""
        return None if self.when and self.when.model_fields_set == {"tier"} else self.when


class Workflow(StrictModel):
    steps: tuple[StepDefinition, ...] = Field(min_length=1, max_length=100)
    request: str | None = None
    """The kind whose request model this workflow uses. None selects its own kind."""
    unscreened_waiver: ReasonText | None = None


class WebhookEndpoint(StrictModel):
    name: str = Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")
    """Its secret is in TONRAIL_WEBHOOK_<NAME>_SECRET."""
    url: AnyHttpUrl
    kinds: tuple[Kind, ...] | None = Field(None, min_length=1)
    statuses: tuple[Status, ...] | None = Field(None, min_length=1)
    timeout_seconds: float = Field(15, gt=0, le=30)

    @model_validator(mode="after")
    def _reject_url_credentials(self) -> Self:
        if self.url.username or self.url.password:
            raise ValueError("url must hold no user or password; the signature proves the sender")
        return self


class Configuration(StrictModel):
    network: Literal["mainnet", "testnet"]
    plugins: tuple[str, ...] = ()
    tiers: tuple[Label, ...] = Field((), max_length=32)
    """The first is the default."""
    wallet: WalletConfiguration
    treasury: TreasuryConfiguration = TreasuryConfiguration()
    deposit_addresses: DepositAddressConfiguration | None = None
    limits: LimitsConfiguration = LimitsConfiguration()
    chain: ChainConfiguration = ChainConfiguration()
    jettons: dict[CurrencyCode, JettonConfiguration] = Field({}, alias="currencies")
    aml: AmlConfiguration = AmlConfiguration()
    swaps: SwapConfiguration = SwapConfiguration()
    venues: dict[str, dict[str, Any]] = Field({})
    engine: EngineConfiguration = EngineConfiguration()
    workflows: dict[Kind, Workflow] = Field({})
    webhooks: tuple[WebhookEndpoint, ...] = Field((), max_length=16)

    @cached_property
    def currencies(self) -> dict[str, Currency]:
        built_in = [TON, USDT] if self.network == "mainnet" else [TON]
        added = [
            Currency(code, jetton.decimals, jetton.master) for code, jetton in self.jettons.items()
        ]
        return {currency.code: currency for currency in built_in + added}

    @cached_property
    def loss_limits(self) -> LossLimits:
        limits = self.limits
        return LossLimits.parse(limits.unreviewed_outflow, limits.failure_cost, self.currencies)

    @cached_property
    def consolidation_thresholds(self) -> dict[str, int]:
        """In base units, by currency code. A jetton with no threshold has 0."""
        configured = self.deposit_addresses.consolidate_from if self.deposit_addresses else {}
        thresholds = {}
        for code in configured.keys() | self.currencies.keys():
            try:
                if code not in self.currencies:
                    raise ValueError("is not a configured currency")
                text = configured.get(code, _DEFAULT_CONSOLIDATION_THRESHOLDS.get(code, "0"))
                thresholds[code] = self.currencies[code].parse(text)
            except ValueError as error:
                raise ValueError(f"deposit_addresses.consolidate_from.{code}: {error}") from None
        return thresholds

    def require_deposit_addresses(self) -> DepositAddressConfiguration:
        if self.deposit_addresses is None:
            cause = "deposit addresses are off: the configuration has no [deposit_addresses] table"
            raise WrongState(cause, code="deposit_addresses_off")
        return self.deposit_addresses

    @model_validator(mode="after")
    def _validate_webhook_names(self) -> Self:
        names = [webhook.name for webhook in self.webhooks]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"webhooks: two endpoints have the same name {name!r}")
        return self

    @model_validator(mode="after")
    def _validate_tiers(self) -> Self:
        for tier in self.tiers:
            if self.tiers.count(tier) > 1:
                raise ValueError(f"tiers: {tier!r} is listed twice")
        return self

    @model_validator(mode="after")
    def _validate_currencies(self) -> Self:
        if "TON" in self.jettons:
            raise ValueError("currencies.TON: is built in and is not a jetton")
        codes_by_master: dict[str | None, str] = {}
        for code, currency in self.currencies.items():
            first_code = codes_by_master.setdefault(currency.master, code)
            if first_code != code:
                raise ValueError(
                    f"currencies: {first_code} and {code} have the same master {currency.master}"
                )
        return self

    @model_validator(mode="after")
    def _validate_limits(self) -> Self:
        _ = self.loss_limits, self.consolidation_thresholds
        return self
