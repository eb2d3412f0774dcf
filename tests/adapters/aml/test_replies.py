"""How each provider's responses are parsed, with a server that sends exactly what a test wrote."""

import copy
import json
from urllib.parse import quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.responses import Response
from starlette.routing import Route

from adapters.aml.http_provider import MAX_RAW_LENGTH
from adapters.aml.provider import ProviderUnavailable
from workflows.compliance.screening import NoData, Policy, Scored

ADDRESS = "0:" + "ab" * 32
MISSING = object()
CLEAN = {
    "misttrack": {
        "success": True,
        "msg": "",
        "data": {"score": 3, "risk_level": "Low", "detail_list": [], "risk_detail": []},
    },
    "scorechain": {
        "lowestScore": 90,
        "analysis": {
            "full": {"hasResult": True, "result": {"score": 90, "severity": "LOW_RISK"}},
        },
    },
    "amlbot": {
        "result": True,
        "data": {
            "uid": "check-1",
            "status": "success",
            "riskscore": 0.1,
            "signals": {"exchange": 1, "sanctions": 0},
            "hasBlackListFlag": False,
        },
    },
}
FULL = "analysis.full.result"


@pytest.fixture(scope="module")
def parse_reply(serve_routes):
    """Return a function that serves a response and returns the adapter's result or error."""
    script = {}

    async def handle_request(request):
        return Response(script["body"], script["status"])

    def parse_reply(name, reply, status=200, **options):
        script.update(body=reply if isinstance(reply, str) else json.dumps(reply), status=status)
        provider = server.build_provider(name, **options) if options else providers[name]
        try:
            if name == "scorechain":
                return provider.start(ADDRESS)
            return provider.poll(ADDRESS, "check-1")
        except ProviderUnavailable as failure:
            return failure

    with serve_routes([Route("/{path:path}", handle_request, methods=["GET", "POST"])]) as server:
        providers = {name: server.build_provider(name) for name in CLEAN}
        yield parse_reply


def build_reply(name, changes):
    reply = copy.deepcopy(CLEAN[name])
    for path, value in changes.items():
        parent, _, last = path.rpartition(".")
        if isinstance(parent_object := get_value(reply, parent), dict):
            parent_object[last] = copy.copy(value)
            if value is MISSING:
                del parent_object[last]
    return reply


def get_value(document, path):
    for name in filter(None, path.split(".")):
        document = document.get(name) if isinstance(document, dict) else None
    return document


def iter_paths(document):
    for name, value in document.items():
        yield name
        if isinstance(value, dict):
            yield from (f"{name}.{path}" for path in iter_paths(value))


def is_passed(result):
    return isinstance(result, Scored) and Policy().evaluate_result(result, "outgoing")[0] == "pass"


def is_in_range(value, low, high):
    return type(value) in (int, float) and low <= value <= high


def is_well_formed_and_clean(name, reply):
    if name == "misttrack":
        return (
            get_value(reply, "success") is True
            and get_value(reply, "msg") != "TaskUnderRunning"
            and is_in_range(get_value(reply, "data.score"), 3, 30)
            and get_value(reply, "data.risk_level") == "Low"
            and get_value(reply, "data.risk_detail") == get_value(reply, "data.detail_list") == []
        )
    if name == "scorechain":
        return (
            is_in_range(get_value(reply, "lowestScore"), 70, 100)
            and get_value(reply, "analysis.full.hasResult") is True
            and is_in_range(get_value(reply, f"{FULL}.score"), 70, 100)
            and get_value(reply, f"{FULL}.severity") in ("LOW_RISK", "NO_RISK")
        )
    return (
        get_value(reply, "result") is True
        and (get_value(reply, "data.uid"), get_value(reply, "data.status"))
        == ("check-1", "success")
        and is_in_range(get_value(reply, "data.riskscore"), 0, 0.3)
        and get_value(reply, "data.hasBlackListFlag") is False
        and (not (share := get_value(reply, "data.signals.sanctions")) or share < 0.1)
    )


WORDS = ["", "0", "3", "true", "Severe", "low", "HIGH_RISK", "pending", "TaskUnderRunning"]
NUMBERS = [-1, 0, 0.2, 0.31, 1, 2, 20, 31, 69, 80, 101, 10**400, float("nan"), float("inf")]
EDGE_VALUES = [MISSING, None, True, False, [], {}, [0], *WORDS, *NUMBERS]


@pytest.mark.parametrize("name", CLEAN)
def test_no_single_change_passes_unless_the_reply_is_still_clean(parse_reply, name):
    assert is_passed(parse_reply(name, CLEAN[name]))
    for path in iter_paths(CLEAN[name]):
        for value in EDGE_VALUES:
            reply = build_reply(name, {path: value})
            assert not is_passed(parse_reply(name, reply)) or is_well_formed_and_clean(
                name, reply
            ), reply


@pytest.mark.parametrize("name", CLEAN)
@settings(max_examples=150)
@given(data=st.data())
def test_no_mutated_reply_passes_unless_it_is_well_formed_and_clean(parse_reply, name, data):
    values = st.sampled_from(EDGE_VALUES) | st.floats() | st.integers(-5, 105) | st.text(max_size=4)
    changes = st.dictionaries(st.sampled_from(list(iter_paths(CLEAN[name]))), values, max_size=3)
    text = json.dumps(build_reply(name, data.draw(changes)))
    if data.draw(st.booleans()):
        start = data.draw(st.integers(0, len(text)))
        patch = data.draw(st.text('{}[]",:-.e019 \0', max_size=2))
        text = text[:start] + patch + text[start + data.draw(st.integers(0, 3)) :]
    status = data.draw(st.sampled_from([200, 200, 200, 202, 302, 404, 500]))
    if is_passed(parse_reply(name, text, status)):
        assert status == 200
        assert is_well_formed_and_clean(name, json.loads(text))


@pytest.mark.parametrize(
    ("name", "changes", "score", "categories"),
    [
        ("misttrack", {"data.score": 55, "data.risk_level": "Moderate"}, 55, []),
        ("misttrack", {"data.risk_level": "Severe"}, 91, []),
        ("misttrack", {"data.risk_detail": [{"risk_type": "mixer"}]}, 3, ["mixer"]),
        ("misttrack", {"data.detail_list": ["Sanctioned Entity"]}, 3, ["sanctions"]),
        ("misttrack", {"data.detail_list": ["Risk Exchange"]}, 3, ["risky_exchange"]),
        ("misttrack", {"data.detail_list": ["Malicious Address"]}, 3, ["blacklist"]),
        ("misttrack", {"data.detail_list": ["Interact With Malicious Address"]}, 3, []),
        ("misttrack", {"data.hacking_event": "An exploit"}, 3, ["stolen_funds"]),
        ("scorechain", {"lowestScore": 20}, 80, []),
        ("scorechain", {f"{FULL}.score": 20}, 80, []),
        ("scorechain", {f"{FULL}.severity": "CRITICAL_RISK"}, 99, []),
        ("scorechain", {f"{FULL}.details": [{"type": "Dark web"}]}, 10, ["darknet"]),
        ("scorechain", {f"{FULL}.details": {"severity": "CRITICAL_RISK"}}, 10, ["blacklist"]),
        ("scorechain", {"lowestScore": 1, "analysis.full": {"hasResult": False}}, 99, []),
        ("amlbot", {"data.riskscore": 0.65}, 65, []),
        ("amlbot", {"data.riskscore": 0.3, "data.signals": []}, 30, []),
        ("amlbot", {"data.hasBlackListFlag": True}, 100, ["blacklist"]),
        ("amlbot", {"data.hasBlackListFlag": True, "data.riskscore": MISSING}, 100, ["blacklist"]),
        ("amlbot", {"data.blackListsConnections": "BlackListIn"}, 10, ["blacklist"]),
        ("amlbot", {"data.signals.stolen_coins": 0.001}, 10, ["stolen_funds"]),
        ("amlbot", {"data.signals.fraud_shop": 0.001}, 10, ["scam"]),
    ],
)
def test_scores_are_normalised_and_no_warning_hides_behind_a_low_one(
    parse_reply, name, changes, score, categories
):
    result = parse_reply(name, build_reply(name, changes))
    all_categories = result.direct_categories.union(result.indirect_percents)
    assert (result.score, sorted(all_categories)) == (score, categories)


def test_scorechain_has_no_data_only_when_its_own_404_says_so(parse_reply):
    assert isinstance(parse_reply("scorechain", {"error": "NOT_FOUND_ADDRESS"}, 404), NoData)
    assert isinstance(parse_reply("scorechain", "<html>NOT_FOUND</html>", 404), ProviderUnavailable)


@pytest.mark.parametrize("status", ["failed", "error"])
def test_a_failed_amlbot_check_loses_its_reference(parse_reply, status):
    assert parse_reply("amlbot", build_reply("amlbot", {"data.status": status})).reference_lost


def build_misttrack_changes(*entries, labels=("Involved Illicit Activity",)):
    risk_detail = [{"risk_type": "sanctioned_entity", **entry} for entry in entries]
    return {"data.risk_detail": risk_detail, "data.detail_list": list(labels)}


def build_scorechain_section(*percentages):
    details = [{"type": "Sanction list", "percentage": percentage} for percentage in percentages]
    return {"hasResult": True, "result": {"score": 90, "severity": "LOW_RISK", "details": details}}


INDIRECT = {"exposure_type": "indirect", "hop_num": 3, "percent": 6}


@pytest.mark.parametrize(
    ("name", "changes", "direct_categories", "indirect_percents"),
    [
        ("misttrack", build_misttrack_changes(INDIRECT), [], {"sanctions": 6}),
        ("misttrack", build_misttrack_changes(INDIRECT, INDIRECT), [], {"sanctions": 12}),
        (
            "misttrack",
            build_misttrack_changes({"exposure_type": "direct", "percent": 0}),
            ["sanctions"],
            {},
        ),
        ("misttrack", build_misttrack_changes({"exposure_type": "indirect"}), ["sanctions"], {}),
        ("misttrack", build_misttrack_changes({"percent": 1}), ["sanctions"], {}),
        ("misttrack", build_misttrack_changes(), ["illicit"], {}),
        (
            "misttrack",
            build_misttrack_changes(INDIRECT, labels=["Sanctioned Entity"]),
            ["sanctions"],
            {"sanctions": 6},
        ),
        ("scorechain", {"analysis.assigned": build_scorechain_section(1)}, ["sanctions"], {}),
        ("scorechain", {"analysis.full": build_scorechain_section(6, 6)}, [], {"sanctions": 12}),
        (
            "scorechain",
            {
                "analysis.incoming": build_scorechain_section(7),
                "analysis.outgoing": build_scorechain_section(6),
            },
            [],
            {"sanctions": 7},
        ),
        (
            "scorechain",
            {
                "analysis.incoming": build_scorechain_section(None),
                "analysis.outgoing": build_scorechain_section(6),
            },
            ["sanctions"],
            {},
        ),
        (
            "amlbot",
            {"data.signals": {"dark_market": 0.06, "dark_service": 0.04}},
            [],
            {"darknet": 10},
        ),
        ("amlbot", {"data.blackListsConnections": True}, ["blacklist"], {}),
    ],
)
def test_exposures_keep_their_share_and_directness(
    parse_reply, name, changes, direct_categories, indirect_percents
):
    result = parse_reply(name, build_reply(name, changes))
    assert sorted(result.direct_categories) == direct_categories
    assert result.indirect_percents == indirect_percents


@pytest.mark.parametrize(
    ("level", "has_high_risk", "signals", "score"),
    [
        ("low", False, MISSING, 0),
        ("medium", False, {}, 31),
        ("High", MISSING, MISSING, 71),
        ("low", True, {"risky_exchange": 0.4, "scam": None}, 0),
        ("low", True, {"exchange": 1, "sanctions": None}, 71),
    ],
)
def test_amlbot_limited_flow_is_scored_by_level(parse_reply, level, has_high_risk, signals, score):
    changes = {
        "data.riskscore": MISSING,
        "data.risk_score_level": level,
        "data.hasHighRisk": has_high_risk,
        "data.signals": signals,
    }
    assert parse_reply("amlbot", build_reply("amlbot", changes)).score == score


@pytest.mark.parametrize("changes", [{"data.risk_score_level": "fine"}, {"data.hasHighRisk": True}])
def test_amlbot_limited_flow_without_a_known_level_is_unavailable(parse_reply, changes):
    reply = build_reply("amlbot", {"data.riskscore": MISSING, "data.signals": MISSING} | changes)
    failure = parse_reply("amlbot", reply)
    assert isinstance(failure, ProviderUnavailable)
    assert "risk_score_level" in str(failure)


def test_a_repeated_score_is_not_a_result(parse_reply):
    text = json.dumps(CLEAN["misttrack"]).replace('"score"', '"score": 99, "score"')
    assert isinstance(parse_reply("misttrack", text), ProviderUnavailable)


def test_a_huge_deeply_nested_reply_is_unavailable_and_stored_in_part(parse_reply):
    assert len(parse_reply("amlbot", "[" * 500_000).raw) == MAX_RAW_LENGTH


def test_an_echoed_key_is_removed_in_every_spelling(parse_reply):
    key = 'k3y/with+odd"signs'
    failure = parse_reply(
        "misttrack", {"success": False, "msg": f"{key} {quote_plus(key)}"}, key=key
    )
    assert "[secret] [secret]" in str(failure)
    assert "k3y" not in failure.raw
