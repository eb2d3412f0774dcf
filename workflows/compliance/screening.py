"""Screening results, and the policy that maps a result to a verdict."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from workflows.validation import StrictModel

Category = Literal[
    "sanctions",
    "terrorism",
    "child_exploitation",
    "stolen_funds",
    "ransom",
    "darknet",
    "blacklist",
    "illicit",
    "scam",
    "mixer",
    "gambling",
    "risky_exchange",
]
CATEGORIES: tuple[Category, ...] = get_args(Category)
Direction = Literal["incoming", "outgoing"]
Verdict = Literal["pass", "hold", "reject"]


def _validate_categories(categories: Iterable[str]) -> None:
    # A misspelt category would bypass its veto.
    if unknown := set(categories).difference(CATEGORIES):
        raise ValueError(f"{unknown.pop()!r} is not one of {', '.join(CATEGORIES)}")


@dataclass(frozen=True, slots=True)
class Exposure:
    """A share of an address's funds that is linked to an entity of `category`."""

    category: Category
    percent: float | None = None
    """None if the provider gave no share. Such an exposure counts as direct."""
    direct: bool = True
    """False if the funds passed through other addresses."""

    def __post_init__(self) -> None:
        _validate_categories([self.category])
        if self.percent is not None and (
            isinstance(self.percent, bool) or not 0 <= self.percent < math.inf
        ):
            raise ValueError(f"percent must be None or a finite number >= 0, not {self.percent!r}")
        if not isinstance(self.direct, bool):
            raise ValueError(f"direct must be True or False, not {self.direct!r}")


@dataclass(frozen=True, slots=True)
class Scored:
    score: float
    """From 0 to 100, and high is bad, whatever the provider's own scale."""
    categories: frozenset[Category] = frozenset()
    """Categories that apply at any share, such as those that the address itself is listed in."""
    raw: str = ""
    exposures: tuple[Exposure, ...] = ()

    def __post_init__(self) -> None:
        # The negated range check also rejects NaN, which would pass every threshold.
        if isinstance(self.score, bool) or not 0 <= self.score <= 100:
            raise ValueError(f"a score is a number from 0 to 100, not {self.score!r}")
        _validate_categories(self.categories)
        # A plug-in may pass a generator, which the validation would otherwise exhaust.
        object.__setattr__(self, "exposures", tuple(self.exposures))
        if not all(isinstance(exposure, Exposure) for exposure in self.exposures):
            raise ValueError("exposures must contain only Exposure objects")

    @property
    def direct_categories(self) -> frozenset[Category]:
        """`categories`, and those of the exposures that are direct or have no share."""
        return frozenset(self.categories).union(
            exposure.category
            for exposure in self.exposures
            if exposure.direct or exposure.percent is None
        )

    @property
    def indirect_percents(self) -> dict[Category, float]:
        """The total share of the indirect exposures in each category."""
        totals: dict[Category, float] = {}
        for exposure in self.exposures:
            if not exposure.direct and exposure.percent is not None:
                total = totals.get(exposure.category, 0) + exposure.percent
                totals[exposure.category] = round(total, 6)
        return totals


@dataclass(frozen=True, slots=True)
class NoData:
    """The provider responded that it has no data for the address."""

    raw: str = ""


@dataclass(frozen=True, slots=True)
class Pending:
    """The check is billed and in progress; `reference` fetches its result."""

    reference: str
    raw: str = ""


Reply = Scored | NoData | Pending


@dataclass(frozen=True, slots=True)
class Screening:
    """The stored record of one paid provider call."""

    id: str
    state: Literal["started", "pending", "scored", "no_data", "lost", "refused"]
    reference: str | None = None
    score: float | None = None
    categories: list[Category] = field(default_factory=list)
    cause: str | None = None
    invalidated: bool = False
    age_seconds: float = 0
    lost_calls: int = 0
    """The number of `lost` screenings of this address in the last day."""
    exposures: tuple[Exposure, ...] = ()

    def get_fresh_result(self, max_age_hours: float) -> Scored | NoData | None:
        if self.invalidated or self.age_seconds > max_age_hours * 3600:
            return None
        if self.score is not None:
            return Scored(self.score, frozenset(self.categories), exposures=self.exposures)
        return NoData() if self.state == "no_data" else None

    @property
    def seconds_until_next_call(self) -> float:
        """The remaining backoff (P6). Each lost call doubles it, up to 600 seconds."""
        if self.state != "lost":
            return 0
        return min(600.0, 0.25 * 2.0 ** min(self.lost_calls, 20)) - self.age_seconds


class NoDataRule(StrictModel):
    incoming: Verdict = "hold"
    outgoing: Verdict = "hold"


class Policy(StrictModel):
    hold_above: float = Field(30, ge=0, lt=100)
    reject_above: float = Field(100, ge=0, le=100)
    vetoes: tuple[Category, ...] = CATEGORIES[:7]
    veto_share_percent: float = Field(10, ge=0, le=100, strict=True)
    """The total share from which indirect exposure to a category in `vetoes` causes a hold."""
    no_data: NoDataRule = NoDataRule()
    max_age_hours: float = Field(24, gt=0, le=24 * 366)

    @model_validator(mode="after")
    def _validate_thresholds(self) -> Self:
        if self.reject_above < self.hold_above:
            raise ValueError(
                f"reject_above ({self.reject_above:g}) must not be below "
                f"hold_above ({self.hold_above:g})"
            )
        return self

    def evaluate_result(self, result: Scored | NoData, direction: Direction) -> tuple[Verdict, str]:
        """Return the verdict for `result` in `direction`, and the rule that matched."""
        if isinstance(result, NoData):
            return getattr(self.no_data, direction), "the provider has no data"
        if result.score > self.reject_above:
            return "reject", f"score {result.score:g} is above {self.reject_above:g}"
        if vetoed := self._list_vetoes(result):
            return "hold", f"vetoed category: {', '.join(vetoed)}"
        if result.score > self.hold_above:
            return "hold", f"score {result.score:g} is above {self.hold_above:g}"
        return "pass", f"score {result.score:g} is at most {self.hold_above:g}"

    def _list_vetoes(self, result: Scored) -> list[str]:
        """Describe each category in `vetoes` that is direct or reaches `veto_share_percent`."""
        descriptions = {
            category: f"{category} ({percent:g}% indirect exposure)"
            for category, percent in result.indirect_percents.items()
            if percent >= self.veto_share_percent
        } | {category: category for category in result.direct_categories}
        return sorted(descriptions[category] for category in descriptions.keys() & self.vetoes)
