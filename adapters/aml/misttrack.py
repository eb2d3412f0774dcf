"""MistTrack's v2 risk score tasks. Scores run from 3 to 100, and high is bad."""

from typing import Literal

from pydantic import Field

from adapters.aml.http_provider import HttpProvider, ProviderResponse, ResponseModel
from adapters.aml.provider import ProviderUnavailable
from workflows.address import format_friendly_address
from workflows.compliance.screening import Category, Exposure, NoData, Pending, Reply, Scored

_LEVEL_FLOORS = {"Low": 0, "Moderate": 31, "High": 71, "Severe": 91}
# Substrings of a `risk_type`, or of a label in `detail_list`.
_CATEGORIES: dict[str, Category] = {
    "illicit": "illicit",
    "mixer": "mixer",
    "gambling": "gambling",
    "risk exchange": "risky_exchange",
    "sanction": "sanctions",
    "terror": "terrorism",
    "theft": "stolen_funds",
    "ransom": "ransom",
    "phishing": "scam",
}
_UNBILLED_ERRORS = (
    "InvalidApiKey",
    "InvalidAddress",
    "UnsupportedToken",
    "PageNotFound",
    "ExpiredPlan",
    "ExceededRateLimit",
    "ExceededDailyRateLimit",
)


class _Envelope(ResponseModel):
    success: bool
    msg: str | None = None


class _Task(ResponseModel):
    has_result: bool


class _Created(ResponseModel):
    data: _Task


class _Exposure(ResponseModel):
    risk_type: str
    exposure_type: str | None = None
    percent: float | None = Field(None, ge=0)


class _Risk(ResponseModel):
    score: float = Field(ge=3, le=100)
    risk_level: Literal["Low", "Moderate", "High", "Severe"]
    detail_list: list[str]
    risk_detail: list[_Exposure]
    hacking_event: str | None = None


class _Finished(ResponseModel):
    data: _Risk


class MistTrack(HttpProvider):
    name = "misttrack"
    default_url = "https://openapi.misttrack.io"

    def start(self, address: str) -> Reply:
        # A task has no id: it is fetched by the same address string that created it.
        reference = format_friendly_address(address)
        response = self.send_request(
            "POST", "/v2/risk_score_create_task", paid=True, json=self._build_parameters(reference)
        )
        if reply := _parse_unscored_reply(response, reference):
            return reply
        if not response.parse(_Created).data.has_result:
            return Pending(reference, response.raw)
        try:
            return self.poll(address, reference)
        except ProviderUnavailable as failure:
            # The task is paid for, so it must be fetched again, not bought again.
            return Pending(reference, failure.raw or response.raw)

    def poll(self, address: str, reference: str) -> Reply:
        response = self.send_request(
            "GET", "/v2/risk_score_query_task", paid=False, params=self._build_parameters(reference)
        )
        if reply := _parse_unscored_reply(response, reference):
            return reply
        risk = response.parse(_Finished).data
        score = max(risk.score, _LEVEL_FLOORS[risk.risk_level])
        return Scored(score, _extract_categories(risk), response.raw, _extract_exposures(risk))

    def _build_parameters(self, reference: str) -> dict[str, str]:
        return {"coin": self.options.asset, "address": reference, "api_key": self.get_key()}


def _parse_unscored_reply(response: ProviderResponse, reference: str) -> Pending | NoData | None:
    envelope = response.parse(_Envelope)
    if envelope.success:
        return Pending(reference, response.raw) if envelope.msg == "TaskUnderRunning" else None
    if envelope.msg == "UnsupportedAddressType":
        return NoData(response.raw)
    raise response.build_unavailable_error(
        f"refused: {envelope.msg!r:.200}",
        refused=envelope.msg in _UNBILLED_ERRORS,
        reference_lost=envelope.msg == "TaskNotFound",
    )


def _extract_categories(risk: _Risk) -> frozenset[Category]:
    """Return the categories of the address itself, which appear only outside `risk_detail`."""
    labels = {label.lower() for label in risk.detail_list}
    if risk.risk_detail:
        # This label summarizes the exposures. It does not mean that the address is listed.
        labels.discard("involved illicit activity")
    categories = {category for label in labels for category in _match_categories(label)}
    if "malicious address" in labels:
        categories.add("blacklist")
    if risk.hacking_event:
        categories.add("stolen_funds")
    return frozenset(categories)


def _extract_exposures(risk: _Risk) -> tuple[Exposure, ...]:
    return tuple(
        Exposure(category, entry.percent, direct=entry.exposure_type != "indirect")
        for entry in risk.risk_detail
        for category in _match_categories(entry.risk_type)
    )


def _match_categories(label: str) -> list[Category]:
    text = label.lower().replace("_", " ")
    return [category for word, category in _CATEGORIES.items() if word in text]
