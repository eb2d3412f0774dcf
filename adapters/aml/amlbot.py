"""AMLBot's address check. Scores run from 0 to 1, and high is bad."""

import hashlib
import re
from typing import Annotated, Literal

from pydantic import Field

from adapters.aml.http_provider import HttpProvider, ProviderResponse, ResponseModel
from adapters.aml.provider import ProviderUnavailable
from workflows.address import format_friendly_address
from workflows.compliance.screening import Category, Exposure, NoData, Pending, Reply, Scored

_Share = Annotated[float, Field(ge=0, le=1)]
_UNKNOWN_CHECK = re.compile(r"(request|check|uid).*not (found|exist)|(invalid|unknown) uid", re.I)
# Limited flows, such as `advanced_limited`, report a level instead of `riskscore`.
_LEVEL_SCORES = {"low": 0, "medium": 31, "high": 71, "severe": 91}
_CATEGORIES: dict[str, Category] = {
    "sanctions": "sanctions",
    "terrorism_financing": "terrorism",
    "child_exploitation": "child_exploitation",
    "stolen_coins": "stolen_funds",
    "ransom": "ransom",
    "dark_market": "darknet",
    "dark_service": "darknet",
    "illegal_service": "illicit",
    "enforcement_action": "illicit",
    "malware": "illicit",
    "illicit_actor_org": "illicit",
    "unnamed_entity_high_risk": "illicit",
    "special_measures": "sanctions",
    "scam": "scam",
    "fraud_shop": "scam",
    "exchange_fraudulent": "scam",
    "mixer": "mixer",
    "gambling": "gambling",
    "risky_exchange": "risky_exchange",
    "exchange_mlrisk_high": "risky_exchange",
    "exchange_mlrisk_veryhigh": "risky_exchange",
    "p2p_exchange_mlrisk_high": "risky_exchange",
}


class _Envelope(ResponseModel):
    result: bool
    description: str | None = None


class _State(ResponseModel):
    uid: str = Field(pattern=r"^[!-~]{1,200}$")
    status: Literal["pending", "success", "failed", "error"]


class _Started(ResponseModel):
    data: _State


class _Risk(ResponseModel):
    riskscore: _Share | None = None
    # An empty map may arrive as an empty list.
    signals: dict[str, _Share | None] | Annotated[list[None], Field(max_length=0)] | None = None
    blacklisted: bool = Field(alias="hasBlackListFlag")
    blacklist_connections: bool | str | None = Field(None, alias="blackListsConnections")
    risk_score_level: str | None = None
    has_high_risk: bool | None = Field(None, alias="hasHighRisk")


class _Finished(ResponseModel):
    data: _Risk


class AmlBot(HttpProvider):
    name = "amlbot"
    default_url = "https://extrnlapiendpoint.silencatech.com"
    # The account's five requests a second also have to cover the polls.
    calls_per_second = 2

    def start(self, address: str) -> Reply:
        subject = format_friendly_address(address)
        response = self._post_signed_form(
            "/", subject, {"hash": subject, "asset": self.options.asset}, paid=True
        )
        state = _parse_state(response)
        try:
            return _parse_reply(response, state)
        except ProviderUnavailable:
            # The check is paid for and has an id, so it must be fetched again, not bought again.
            return Pending(state.uid, response.raw)

    def poll(self, address: str, reference: str) -> Reply:
        response = self._post_signed_form("/recheck/", reference, {"uid": reference}, paid=False)
        state = _parse_state(response)
        if state.uid != reference:
            raise response.build_unavailable_error(
                f"returned uid {state.uid!r}, expected {reference!r}"
            )
        return _parse_reply(response, state)

    def _post_signed_form(
        self, path: str, subject: str, fields: dict[str, str], *, paid: bool
    ) -> ProviderResponse:
        key = self.get_key()
        access_id = self.require_secret(self.options.access_id, "TONRAIL_AML_ACCESS_ID")
        signed = f"{subject}:{key}:{access_id}".encode()
        token = hashlib.md5(signed, usedforsecurity=False).hexdigest()
        form = fields | {"accessId": access_id, "token": token}
        return self.send_request("POST", path, paid=paid, token=token, data=form)


def _parse_state(response: ProviderResponse) -> _State:
    envelope = response.parse(_Envelope)
    if not envelope.result:
        description = (envelope.description or "")[:200]
        raise response.build_unavailable_error(
            f"refused: {description!r}",
            refused=True,
            reference_lost=bool(_UNKNOWN_CHECK.search(description)),
        )
    state = response.parse(_Started).data
    if state.status in ("failed", "error"):
        raise response.build_unavailable_error(
            f"ended the check as {state.status!r}", reference_lost=True
        )
    return state


def _parse_reply(response: ProviderResponse, state: _State) -> Reply:
    if state.status == "pending":
        return Pending(state.uid, response.raw)
    risk = response.parse(_Finished).data
    shares = risk.signals if isinstance(risk.signals, dict) else {}
    # `signals` are shares over all hops. Only the blacklist flags report a direct link.
    exposures = tuple(
        Exposure(category, round(share * 100, 6), direct=False)
        for name, category in _CATEGORIES.items()
        if (share := shares.get(name))
    )
    categories: frozenset[Category] = frozenset(
        ["blacklist"] if risk.blacklisted or risk.blacklist_connections else []
    )
    score = _compute_score(response, risk, has_exposures=bool(exposures))
    if score is not None:
        return Scored(score, categories, response.raw, exposures)
    if categories or risk.has_high_risk or any(shares.values()):
        raise response.build_unavailable_error(
            "reported risk signals but neither riskscore nor risk_score_level"
        )
    # This is how it reports an address that it has never seen.
    return NoData(response.raw)


def _compute_score(response: ProviderResponse, risk: _Risk, *, has_exposures: bool) -> float | None:
    """Return the score of `risk` from 0 to 100, or None if it has neither a score nor a level."""
    if risk.blacklisted:
        return 100
    if risk.riskscore is not None:
        return round(risk.riskscore * 100, 6)
    if not risk.risk_score_level:
        return None
    score = _LEVEL_SCORES.get(risk.risk_score_level.lower())
    if score is None:
        raise response.build_unavailable_error(
            f"sent risk_score_level {risk.risk_score_level!r:.40}, "
            f"expected one of {', '.join(_LEVEL_SCORES)}"
        )
    # `hasHighRisk` is set even for a small share. With no exposure to evaluate, assume the worst.
    if risk.has_high_risk and not has_exposures:
        return max(score, _LEVEL_SCORES["high"])
    return score
