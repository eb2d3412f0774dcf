"""Scorechain's scoring analysis. It is synchronous. Scores run from 1 to 100, and LOW is bad."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from adapters.aml.http_provider import HttpProvider, ResponseModel
from workflows.address import format_friendly_address
from workflows.compliance.screening import Category, Exposure, NoData, Reply, Scored

_Score = Annotated[float, Field(ge=1, le=100)]
_Severity = Literal["NO_RISK", "LOW_RISK", "MEDIUM_RISK", "HIGH_RISK", "CRITICAL_RISK"]
_SEVERITY_FLOORS = {
    "NO_RISK": 0,
    "LOW_RISK": 1,
    "MEDIUM_RISK": 31,
    "HIGH_RISK": 71,
    "CRITICAL_RISK": 99,
}
# Entity types are prose, such as "Sanction list".
_TYPE_WORDS: dict[str, Category] = {
    "sanction": "sanctions",
    "terror": "terrorism",
    "child": "child_exploitation",
    "hack": "stolen_funds",
    "stolen": "stolen_funds",
    "ransom": "ransom",
    "dark": "darknet",
    "scam": "scam",
    "phishing": "scam",
    "mix": "mixer",
    "gambling": "gambling",
}


class _Entity(ResponseModel):
    type: str | None = None
    severity: _Severity | None = None
    percentage: float | None = Field(None, ge=0)


class _Result(ResponseModel):
    score: _Score
    severity: _Severity
    details: list[_Entity] | _Entity | None = None


class _Section(ResponseModel):
    has_result: bool = Field(alias="hasResult")
    result: _Result | None = None


class _Analysis(ResponseModel):
    lowest_score: _Score = Field(alias="lowestScore")
    analysis: dict[str, _Section] = Field(min_length=1)
    error: None = None


class _NotFound(ResponseModel):
    error: str = Field(pattern="^NOT_FOUND")


class Scorechain(HttpProvider):
    name = "scorechain"
    default_url = "https://api.scorechain.com/v1"

    def start(self, address: str) -> Reply:
        request = {
            "blockchain": self.options.asset,
            "objectType": "ADDRESS",
            "objectId": format_friendly_address(address),
            "analysisType": "FULL",
            "coin": "ALL",
        }
        response = self.send_request(
            "POST",
            "/scoringAnalysis",
            paid=True,
            json=request,
            headers={"X-API-KEY": self.get_key()},
        )
        if response.try_parse(_NotFound, status=404):
            return NoData(response.raw)
        reply = response.parse(_Analysis)
        sections = reply.analysis.values()
        if any(section.has_result != (section.result is not None) for section in sections):
            raise response.build_unavailable_error(
                "sent an invalid response: hasResult and result disagree"
            )
        results = [section.result for section in sections if section.result]
        # With no data it still reports the best score there is.
        if not results and reply.lowest_score >= 70:
            return NoData(response.raw)
        risks = [100 - reply.lowest_score]
        for result in results:
            risks += [100 - result.score, _SEVERITY_FLOORS[result.severity]]
        # The `assigned` section describes the address itself, and the others its flows of funds.
        flows = dict(reply.analysis)
        categories = frozenset(
            category
            for entity in _list_entities(flows.pop("assigned", None))
            for category in _extract_categories(entity)
        )
        exposures = _extract_exposures(flows.values())
        return Scored(round(max(risks), 6), categories, response.raw, exposures)


def _list_entities(section: _Section | None) -> list[_Entity]:
    details = section.result.details if section and section.result else None
    return [details] if isinstance(details, _Entity) else details or []


def _extract_exposures(sections: Iterable[_Section]) -> tuple[Exposure, ...]:
    """Return each category's exposures from the section in which its total share is largest.

    Each section's percentages have their own base, so they must not be added across sections.
    Scorechain reports no hop count, so only an entity without a percentage counts as direct.
    """
    largest: dict[Category, list[Exposure]] = {}
    for section in sections:
        by_category = defaultdict(list)
        for entity in _list_entities(section):
            for category in _extract_categories(entity):
                direct = entity.percentage is None
                by_category[category].append(Exposure(category, entity.percentage, direct))
        for category, exposures in by_category.items():
            largest[category] = max(exposures, largest.get(category, []), key=_sum_percents)
    return tuple(exposure for category in sorted(largest) for exposure in largest[category])


def _sum_percents(exposures: list[Exposure]) -> float:
    return sum(math.inf if exposure.percent is None else exposure.percent for exposure in exposures)


def _extract_categories(entity: _Entity) -> set[Category]:
    kind = (entity.type or "").lower()
    found = {category for word, category in _TYPE_WORDS.items() if word in kind}
    if entity.severity == "CRITICAL_RISK" and not found:
        found.add("blacklist")
    return found
