"""The three providers' wire protocols, as the AML stub implements them."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tonrail.sandbox.network.aml_state import AmlStubState, Check
from workflows.address import Address, format_friendly_address

API_KEY = "sandbox-aml-key-7c1f9e52b04d"
ACCESS_ID = "sandbox-aml-access-3a86d1f0"

Document = dict[str, Any]
Fields = Mapping[str, Any]


class ProviderError(Exception):
    """An error response in the provider's format."""

    def __init__(self, status: int, document: Document) -> None:
        self.status = status
        self.document = document


def extract_address(state: AmlStubState, fields: Fields) -> str | None:
    """Return the raw address that the request `fields` refer to, for any of the providers."""
    if check := state.checks.get(str(fields.get("uid"))):
        return check.address
    with suppress(ValueError):
        address = fields.get("address") or fields.get("objectId") or fields.get("hash")
        return Address.parse(str(address)).raw
    return None


def build_misttrack_error(message: str) -> Document:
    return {"success": False, "msg": message}


def create_misttrack_task(state: AmlStubState, fields: Fields) -> Document:
    check = state.record_paid_check("misttrack", _validate_misttrack_request(fields))
    data = {"has_result": not state.consume_pending_poll(check), "scanned_ts": int(check.at)}
    return {"success": True, "msg": "", "data": data}


def query_misttrack_task(state: AmlStubState, fields: Fields) -> Document:
    check = state.latest_checks.get(("misttrack", _validate_misttrack_request(fields)))
    if check is None:
        raise ProviderError(200, build_misttrack_error("TaskNotFound"))
    if state.consume_pending_poll(check):
        return {"success": True, "msg": "TaskUnderRunning"}
    risk_category = state.record_result(check.address)
    if risk_category == "unknown":
        return build_misttrack_error("UnsupportedAddressType")
    risky = risk_category == "risky"
    exposure = {
        "entity": "sandbox-sanctioned-entity",
        "risk_type": "sanctioned_entity",
        "exposure_type": "direct",
        "hop_num": 1,
        "volume": 1000,
        "percent": 100,
    }
    data = {
        "score": 100 if risky else 3,
        "risk_level": "Severe" if risky else "Low",
        "detail_list": ["Sanctioned Entity"] if risky else [],
        "hacking_event": "",
        "risk_detail": [exposure] if risky else [],
    }
    if not risky and (percent := state.settings.exposed.get(check.address)) is not None:
        indirect = exposure | {"exposure_type": "indirect", "hop_num": 3, "percent": percent}
        data |= {"detail_list": ["Involved Illicit Activity"], "risk_detail": [indirect]}
    return {"success": True, "msg": "", "data": data}


def _validate_misttrack_request(fields: Fields) -> str:
    if fields.get("api_key") != API_KEY:
        raise ProviderError(200, build_misttrack_error("InvalidApiKey"))
    if fields.get("coin") not in ("TON", "USDT-TON"):
        raise ProviderError(200, build_misttrack_error("UnsupportedToken"))
    return _parse_raw_address(
        fields.get("address"), ProviderError(200, build_misttrack_error("InvalidAddress"))
    )


def build_scorechain_error(message: str) -> Document:
    return {"error": message}


def run_scorechain_analysis(state: AmlStubState, fields: Fields) -> Document:
    if fields.get("x-api-key") != API_KEY:
        raise ProviderError(401, build_scorechain_error("UNAUTHORIZED"))
    invalid = ProviderError(422, build_scorechain_error("INVALID_REQUEST"))
    request = {name: fields.get(name) for name in ("blockchain", "objectType", "analysisType")}
    if tuple(request.values()) != ("TON", "ADDRESS", "FULL"):
        raise invalid
    check = state.record_paid_check(
        "scorechain", _parse_raw_address(fields.get("objectId"), invalid)
    )
    risk_category = state.record_result(check.address)
    risky = risk_category == "risky"
    critical = {"score": 1, "severity": "CRITICAL_RISK"}
    no_risk = {"score": 100, "severity": "NO_RISK"}
    rating = critical if risky else no_risk
    percent = 100 if risky else state.settings.exposed.get(check.address)
    exchange = {"name": "sandbox-exchange", "type": "Exchange", "percentage": 100 - (percent or 0)}
    sanctioned = {"name": "sandbox-sanctioned-entity", "type": "Sanction list"}
    details = [] if risky else [exchange | no_risk]
    if percent is not None:
        details.append(sanctioned | critical | {"percentage": percent})
    result = rating | {"details": [entity | {"amountUsd": 1000} for entity in details]}
    empty_section = {"hasResult": False, "result": None}
    incoming = (
        empty_section if risk_category == "unknown" else {"hasResult": True, "result": result}
    )
    return {
        "id": check.id,
        "lowestScore": rating["score"],
        "request": request | {"objectId": fields["objectId"]},
        "analysis": {"assigned": empty_section, "incoming": incoming, "outgoing": empty_section},
    }


def build_amlbot_error(message: str) -> Document:
    return {"result": False, "description": message}


def handle_amlbot_check(state: AmlStubState, fields: Fields) -> Document:
    _authenticate_amlbot_request(fields, "hash")
    if fields.get("asset") != "TON":
        raise ProviderError(200, build_amlbot_error("Unsupported asset"))
    address = _parse_raw_address(
        fields.get("hash"), ProviderError(200, build_amlbot_error("Invalid address"))
    )
    return _build_amlbot_response(state, state.record_paid_check("amlbot", address))


def handle_amlbot_recheck(state: AmlStubState, fields: Fields) -> Document:
    _authenticate_amlbot_request(fields, "uid")
    check = state.checks.get(str(fields.get("uid")))
    if check is None:
        raise ProviderError(200, build_amlbot_error("Request not found"))
    return _build_amlbot_response(state, check)


def _authenticate_amlbot_request(fields: Fields, name: str) -> None:
    signed = f"{fields.get(name)}:{API_KEY}:{ACCESS_ID}".encode()
    token = hashlib.md5(signed, usedforsecurity=False).hexdigest()
    if (fields.get("accessId"), fields.get("token")) != (ACCESS_ID, token):
        raise ProviderError(200, build_amlbot_error("Invalid token"))


def _build_amlbot_response(state: AmlStubState, check: Check) -> Document:
    data: Document = {
        "uid": check.id,
        "asset": "TON",
        "address": format_friendly_address(check.address),
    }
    if state.consume_pending_poll(check):
        return {"result": True, "data": data | {"status": "pending"}}
    risk_category = state.record_result(check.address)
    risky = risk_category == "risky"
    data |= {"status": "success", "hasBlackListFlag": risky, "blackListsConnections": False}
    if risk_category != "unknown":
        share = 1 if risky else state.settings.exposed.get(check.address, 0) / 100
        data["signals"] = {"exchange": 1 - share, "sanctions": share}
        if state.settings.limited_flow:
            data["signals"]["scam"] = None
            data |= {
                "flow": "advanced_limited",
                "risk_score_level": "high" if risky else "low",
                "hasHighRisk": share > 0,
            }
        else:
            data["riskscore"] = 1 if risky else 0.03
    return {"result": True, "data": data}


def _parse_raw_address(text: object, error: ProviderError) -> str:
    try:
        return Address.parse(str(text)).raw
    except ValueError:
        raise error from None
