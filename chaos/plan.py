"""The load plan: producers' requests and external deposits, generated from a seed."""

import random
from dataclasses import dataclass, field
from itertools import cycle, product
from typing import Any

from chaos.amounts import DECIMALS, format_amount

ACCOUNTS = [f"customer-{number}" for number in range(20)]
# These have low balances, so their requests compete and many must be rejected.
LOW_BALANCE_ACCOUNTS = ["poor-0", "poor-1"]
CURRENCIES = ["TON", "USDT"]
FUNDING = {"TON": "100000000", "USDT": "100000000"}
CONSOLIDATION_THRESHOLDS = {"TON": "1", "USDT": "5"}
FEE_PERCENTS = {
    "standard": ("0.1", "0.7"),
    "confirmed": ("0.2", "0.8"),
    "delayed": ("0.3", "0.9"),
    "overnight": ("0.4", "1"),
}
"""By tier. A rolling restart changes from one percentage to the other."""
REVIEW_THRESHOLD = 50_000
"""A customer's unreviewed total, in whole coins, from which a withdrawal needs two approvals."""
STOLEN_KEY_NAME, STOLEN_KEY_ACCOUNT = "stolen-key", "exposed"
_STOLEN_KEY_COINS = 45_000
OUTFLOW_LIMIT = 130_000
"""It admits two of the stolen key's withdrawals, and the rest of about 25,000 operations."""
TIERS = list(FEE_PERCENTS)
"""A `confirmed` withdrawal waits for a signal, and those in `DELAY_SECONDS` for a timer."""
SIGNAL_NAME, SIGNAL_TIMEOUT_SECONDS = "two_factor", 0.6
DELAY_SECONDS = {"delayed": 1.5, "overnight": 8 * 3600}
"""By tier. An operator ends each `overnight` delay early."""
_FILE_ROW_COUNT = 12
_FILE_ROW_COINS = {"approved_file": 5000, "cancelled_file": 5000, "small_file": 2}
"""By variant. No row reaches `REVIEW_THRESHOLD`, but the total of a file that is not small does."""

# Weights per call. Swaps are never submitted in bulk, so they are about 3% of operations.
_KIND_WEIGHTS = {"withdrawal": 35, "transfer": 47, "deposit": 15, "swap": 11}
_INTERFACE_WEIGHTS = {"python": 4, "http": 3, "celery": 2}
INTERFACES = list(_INTERFACE_WEIGHTS)
_VARIANT_WEIGHTS = {None: 82, "repeat": 5, "race": 3, "conflict": 3, "cancel": 7}
_SWAP_VARIANT_WEIGHTS = {
    None: 65,
    "repeat": 5,
    "race": 5,
    "cancel": 5,
    "quote_only": 10,
    "reuse": 10,
}
_DEPOSIT_VARIANT_WEIGHTS = {
    "plain": 79,
    "claimed": 3,
    "silent": 3,
    "unknown_comment": 3,
    "dust": 3,
    "forged": 3,
    "unknown_jetton": 3,
    "risky": 3,
}


@dataclass(slots=True)
class PlannedRequest:
    key: str
    kind: str
    fields: dict[str, Any]
    variant: str | None = None
    """The producer's follow-up call with the same key, or the type of deposit or payout file."""
    pays_own_address: bool = False
    """A deposit goes to its account's deposit address, and not to the hot wallet."""


@dataclass(slots=True)
class ProducerCall:
    """One call by a producer: a single request, a bulk submission, or a payout file."""

    interface: str
    follow_up_interface: str
    requests: list[PlannedRequest]
    follow_up_delay_seconds: float = 0
    """The delay between the request and its follow-up call."""
    batch: str | None = None
    """The batch name, if `requests` are the rows of a payout file."""


@dataclass
class LoadPlan:
    seed: int
    calls: list[ProducerCall] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._random = random.Random(f"load {self.seed}")
        self._wait_random = random.Random(f"waits {self.seed}")
        self._request_count = 0
        self.risky_addresses = [self._generate_address() for _ in range(5)]
        self.frozen_addresses = [self._generate_address() for _ in range(2)]
        """Addresses whose USDT jetton wallets reject every transfer."""
        self._recurring_addresses = [self._generate_address() for _ in range(30)]
        self.funding_requests = [
            PlannedRequest(
                f"opening-{account}-{currency}",
                "transfer",
                {"account": "treasury", "to_account": account, "currency": currency}
                | {"amount": "20" if account in LOW_BALANCE_ACCOUNTS else "4000000"},
            )
            for account in [*ACCOUNTS, *LOW_BALANCE_ACCOUNTS, STOLEN_KEY_ACCOUNT]
            for currency in CURRENCIES
        ]
        self.stolen_key_requests: list[PlannedRequest] = []
        self.stolen_wallet_deposits: list[PlannedRequest] = []

    @property
    def requests(self) -> list[PlannedRequest]:
        submitted = [planned for call in self.calls for planned in call.requests]
        fault_requests = self.stolen_key_requests + self.stolen_wallet_deposits
        return self.funding_requests + fault_requests + submitted

    def add_stolen_key_requests(self) -> None:
        """Plan withdrawals just below the review threshold, two for each of several customers."""
        for currency, number in product(CURRENCIES, range(10)):
            self._request_count += 1
            key = f"stolen-{self._request_count}"
            fields = {
                "account": STOLEN_KEY_ACCOUNT,
                "customer": f"invented-{number // 2}",
                "currency": currency,
                "amount": self._generate_amount(currency, _STOLEN_KEY_COINS, _STOLEN_KEY_COINS),
                "address": self._recurring_addresses[1],
                "comment": key,
            }
            self.stolen_key_requests.append(PlannedRequest(key, "withdrawal", fields))

    def add_stolen_wallet_deposits(self) -> None:
        """Plan the deposits that follow a `--stolen` rotation. That fault sets their target."""
        for currency, account in product(CURRENCIES, ACCOUNTS[:4]):
            self._request_count += 1
            fields = {
                "account": account,
                "currency": currency,
                "amount": self._generate_amount(currency, 2, 9),
                "sender": self._pick_external_address(),
            }
            key = f"deposit-{self._request_count}"
            self.stolen_wallet_deposits.append(PlannedRequest(key, "deposit", fields, "plain"))

    def add_payout_files(self, file_count: int) -> list[ProducerCall]:
        """Append and return `file_count` payout files, whose rows each have their own customer."""
        calls = []
        for number, variant in zip(range(file_count), cycle(_FILE_ROW_COINS), strict=False):
            batch, currency = f"file-{number}", self._random.choice(CURRENCIES)
            account, coins = self._random.choice(ACCOUNTS), _FILE_ROW_COINS[variant]
            rows = []
            for _ in range(_FILE_ROW_COUNT):
                self._request_count += 1
                key = f"payout:{batch}:{self._request_count}"
                fields = {
                    "account": account,
                    "customer": f"payee-{self._request_count}",
                    "currency": currency,
                    "amount": self._generate_amount(currency, coins, coins + 7),
                    "address": self._pick_external_address(),
                    "comment": key,
                }
                rows.append(PlannedRequest(key, "withdrawal", fields, variant))
            calls.append(ProducerCall("python", "python", rows, 0.5, batch))
        self.calls += calls
        return calls

    def add_stranger_deposits(self, deposit_count: int) -> ProducerCall:
        """Append and return a call with deposits just above the minimum, each from a new sender."""
        requests = []
        for _ in range(deposit_count):
            self._request_count += 1
            fields = {
                "account": ACCOUNTS[0],
                "currency": "TON",
                "amount": format_amount("TON", 50_000_000 + self._request_count),
                "sender": self._generate_address(),
            }
            key = f"deposit-{self._request_count}"
            requests.append(PlannedRequest(key, "deposit", fields, "unknown_comment"))
        self.calls.append(ProducerCall("python", "python", requests))
        return self.calls[-1]

    def extend(self, operation_count: int, *, is_repeatable: bool = False) -> list[ProducerCall]:
        """Append and return calls for `operation_count` operations, about 70% of them in bulk.

        With `is_repeatable`, each request has the same result when it is submitted again after a
        restore: there is no swap, whose quote is lost, and no account that can run out of funds.
        """
        kind_weights = _KIND_WEIGHTS | ({"swap": 0} if is_repeatable else {})
        start, target_count = len(self.calls), self._request_count + operation_count
        while self._request_count < target_count:
            kind, interface = (
                self._pick_weighted(kind_weights),
                self._pick_weighted(_INTERFACE_WEIGHTS),
            )
            bulk = kind != "swap" and self._random.random() < 0.15
            size = min(
                self._random.randint(2, 25) if bulk else 1, target_count - self._request_count
            )
            requests = [
                self._generate_request(kind, is_single=size == 1, is_repeatable=is_repeatable)
                for _ in range(size)
            ]
            interface = "python" if bulk else interface
            follow_up_delay_seconds = self._random.choice([0, 0.02, 0.1, 0.3, 0.6, 1])
            self.calls.append(
                ProducerCall(
                    interface,
                    self._pick_weighted(_INTERFACE_WEIGHTS),
                    requests,
                    follow_up_delay_seconds,
                )
            )
        return self.calls[start:]

    def _generate_request(
        self, kind: str, *, is_single: bool, is_repeatable: bool
    ) -> PlannedRequest:
        self._request_count += 1
        key, currency = f"{kind}-{self._request_count}", self._random.choice(CURRENCIES)
        if kind == "deposit":
            return self._generate_deposit(key, currency)
        account = self._random.choice(
            LOW_BALANCE_ACCOUNTS if self._draw_boolean(0.06) and not is_repeatable else ACCOUNTS
        )
        fields: dict[str, Any] = {
            "account": account,
            "amount": self._generate_amount(currency, 2, 9),
        }
        if kind == "swap":
            buy = "USDT" if currency == "TON" else "TON"
            slippage = self._random.choice([1, 50, 300])
            fields |= {"sell": currency, "buy": buy, "slippage_bps": slippage}
        elif kind == "transfer":
            others = [other for other in ACCOUNTS + LOW_BALANCE_ACCOUNTS[:1] if other != account]
            fields |= {"currency": currency, "to_account": self._random.choice(others)}
        else:
            fields |= self._generate_withdrawal_fields(
                key, "TON" if self._draw_boolean(0.7) else "USDT"
            )
        variant_weights = _SWAP_VARIANT_WEIGHTS if kind == "swap" else _VARIANT_WEIGHTS
        variant = (
            self._pick_weighted(variant_weights) if is_single or self._draw_boolean(0.2) else None
        )
        if is_repeatable and kind == "withdrawal" and "comment" not in fields:
            variant = None  # After a restore, a cancelled one could be bound to an equal payment.
        planned = PlannedRequest(key, kind, fields, variant)
        if kind == "withdrawal" and not is_repeatable:
            self._assign_tier(planned, is_single=is_single)
        return planned

    def _assign_tier(self, planned: PlannedRequest, *, is_single: bool) -> None:
        """Choose a tier. A single request's signal has a delay, so it can race the timeout."""
        weights = (6, 10, 2, 2) if is_single else (15, 2, 2, 1)
        (tier,) = self._wait_random.choices(TIERS, weights)
        planned.fields |= {"tier": tier, "metadata": {"key": planned.key}}
        if tier == "confirmed" and planned.variant is None and self._wait_random.random() < 0.9:
            planned.variant = "signal"

    def _generate_withdrawal_fields(self, key: str, currency: str) -> dict[str, Any]:
        flagged_address = self._random.choice(
            self.risky_addresses
            if currency == "TON"
            else self.risky_addresses + self.frozen_addresses * 5
        )
        fields = {
            "currency": currency,
            "address": flagged_address
            if self._draw_boolean(0.04)
            else self._pick_external_address(),
            "amount": self._generate_amount(currency, 2, 9),
        }
        if self._draw_boolean(0.03):
            amount = self._generate_amount(currency, REVIEW_THRESHOLD, REVIEW_THRESHOLD + 9)
            return fields | {"amount": amount, "comment": key}
        if self._draw_boolean(0.1):
            # Identical payments, which are indistinguishable on the chain.
            return fields | {"address": self._recurring_addresses[0], "amount": "3"}
        return fields | {"comment": key, "fee_included": self._draw_boolean(0.2)}

    def _generate_deposit(self, key: str, currency: str) -> PlannedRequest:
        variant = self._pick_weighted(_DEPOSIT_VARIANT_WEIGHTS)
        pays_own_address = (
            variant not in ("claimed", "unknown_comment") and self._request_count % 2 == 0
        )
        if variant == "plain" and self._request_count % 10 == 0:
            variant = "risky"  # So that many consolidations leave held funds behind.
        currency = {"silent": "USDT", "forged": "USDT", "unknown_jetton": "NOT"}.get(
            variant, currency
        )
        dust = format_amount(currency, self._request_count % 90_000 + 1)
        coins = REVIEW_THRESHOLD if variant == "claimed" else 2
        fields = {
            "account": self._random.choice(
                ACCOUNTS if variant == "claimed" else ACCOUNTS + LOW_BALANCE_ACCOUNTS
            ),
            "currency": currency,
            "amount": dust
            if variant == "dust"
            else self._generate_amount(currency, coins, coins + 7),
            "sender": self._random.choice(self.risky_addresses)
            if variant == "risky"
            else self._pick_external_address(),
        }
        return PlannedRequest(key, "deposit", fields, variant, pays_own_address)

    def _generate_amount(self, currency: str, min_coins: int, max_coins: int) -> str:
        """Generate a unique amount, whose fractional part is the operation's sequence number."""
        whole = self._random.randint(min_coins, max_coins) * 10 ** DECIMALS[currency]
        return format_amount(currency, whole + self._request_count)

    def _pick_external_address(self) -> str:
        return (
            self._generate_address()
            if self._draw_boolean(0.15)
            else self._random.choice(self._recurring_addresses)
        )

    def _generate_address(self) -> str:
        return f"0:{self._random.getrandbits(256):064x}"

    def _draw_boolean(self, probability: float) -> bool:
        return self._random.random() < probability

    def _pick_weighted(self, weights: dict[Any, int]) -> Any:
        return self._random.choices(list(weights), list(weights.values()))[0]
