"""What every provider promises, checked against the stub."""

import logging
import socket
import traceback

import pytest

from adapters.aml.builtin import PROVIDERS
from adapters.aml.provider import ProviderUnavailable
from tonrail.sandbox.network.aml import build_aml_routes
from tonrail.sandbox.network.aml_protocols import ACCESS_ID, API_KEY
from workflows.address import format_friendly_address
from workflows.compliance.screening import NoData, Pending, Policy, Scored

every_provider = pytest.mark.parametrize("name", PROVIDERS)
polling_providers = pytest.mark.parametrize("name", ["misttrack", "amlbot"])
STALLS = ["timeout", "trickle", "slow", "pending"]
BAD_SCORES = ["score_missing", "score_null", "score_string", "score_nan", "score_out_of_range"]
ERRORS = ["down", "error", "garbage", "401", "402", "429", "html", "cut_off", "error_inside"]
FAULTS = STALLS + BAD_SCORES + ERRORS


def capture_result(call, *arguments):
    try:
        return call(*arguments)
    except ProviderUnavailable as failure:
        return failure


def build_provider_for_mode(stub, name, mode):
    return stub.build_provider(name, timeout_seconds=0.15 if mode in STALLS else 20)


def assert_no_secret(result, caplog):
    client_records = [record for record in caplog.records if not record.name.startswith("uvicorn")]
    text = result.raw + "".join(record.getMessage() for record in client_records)
    if isinstance(result, Exception):
        text += "".join(traceback.format_exception(result))
    assert API_KEY not in text
    assert ACCESS_ID not in text
    assert "\0" not in text


@every_provider
def test_a_clean_address_passes_for_one_paid_call(stub, name, address):
    result = stub.build_provider(name).start(address)
    assert isinstance(result, Scored)
    assert Policy().evaluate_result(result, "outgoing")[0] == "pass"
    assert result.raw.startswith("{")
    assert stub.count_paid_calls(address) == 1
    assert stub.get_report()["calls"][-1]["provider"] == name


@every_provider
def test_a_sanctioned_address_scores_high_with_its_category(stub, name, address):
    stub.configure("ok", risky=[format_friendly_address(address, bounceable=True)])
    result = stub.build_provider(name).start(address)
    assert result.score >= 99
    assert Policy().evaluate_result(result, "outgoing")[1].count("sanctions") == 1


@every_provider
@pytest.mark.parametrize(
    ("percent", "verdict"), [(0, "pass"), (2.7, "pass"), (9.9, "pass"), (10, "hold"), (60, "hold")]
)
def test_indirect_exposure_vetoes_from_ten_percent(stub, name, percent, verdict, address):
    stub.configure("ok", exposed={address: percent})
    result = stub.build_provider(name).start(address)
    assert result.score <= 3
    assert Policy().evaluate_result(result, "outgoing")[0] == verdict


def test_amlbot_limited_flow_gives_a_result(stub, address):
    provider = stub.build_provider("amlbot")
    verdicts = []
    for settings in (
        {},
        {"exposed": {address: 2.7}},
        {"exposed": {address: 20}},
        {"risky": [address]},
    ):
        stub.configure("ok", limited_flow=True, **settings)
        result = provider.start(address)
        assert isinstance(result, Scored)
        assert "riskscore" not in result.raw
        verdicts.append(Policy().evaluate_result(result, "outgoing")[0])
    assert verdicts == ["pass", "pass", "hold", "hold"]


@every_provider
def test_an_unknown_address_is_no_data_and_not_a_clean_score(stub, name, address):
    stub.configure("ok", unknown=[address])
    assert isinstance(stub.build_provider(name).start(address), NoData)


@every_provider
@pytest.mark.parametrize("mode", FAULTS)
def test_a_fault_is_never_a_result_and_recovery_gives_one(stub, name, mode, address, caplog):
    caplog.set_level(logging.DEBUG)
    stub.configure(mode)
    first = capture_result(build_provider_for_mode(stub, name, mode).start, address)
    assert isinstance(first, ProviderUnavailable | Pending)
    assert_no_secret(first, caplog)

    stub.configure("ok")
    provider = stub.build_provider(name)
    if isinstance(first, Pending):
        assert isinstance(provider.poll(address, first.reference), Scored)
        assert stub.count_paid_calls(address) == 1
    else:
        assert first.maybe_charged or stub.count_paid_calls(address) == 0
        assert isinstance(provider.start(address), Scored)


@polling_providers
@pytest.mark.parametrize("mode", FAULTS)
def test_a_fault_while_polling_keeps_the_paid_check(stub, name, mode, address, caplog):
    caplog.set_level(logging.DEBUG)
    stub.configure("ok", pending_polls=1)
    reference = stub.build_provider(name).start(address).reference
    stub.configure(mode)
    polled = capture_result(build_provider_for_mode(stub, name, mode).poll, address, reference)
    if mode == "pending":
        assert isinstance(polled, Pending)
    else:
        assert (polled.reference_lost, polled.maybe_charged) == (False, False)
    assert_no_secret(polled, caplog)

    stub.configure("ok")
    assert isinstance(stub.build_provider(name).poll(address, reference), Scored)
    assert stub.count_paid_calls(address) == 1


@polling_providers
def test_check_stays_pending_for_the_configured_poll_count(stub, name, address):
    stub.configure("ok", pending_polls=3)
    provider = stub.build_provider(name)
    reference = provider.start(address).reference
    polls = [type(provider.poll(address, reference)) for _ in range(3)]
    assert polls == [Pending, Pending, Scored]


@every_provider
def test_polling_an_unknown_check_loses_the_reference(stub, name, address):
    assert capture_result(
        stub.build_provider(name).poll, address, format_friendly_address(address)
    ).reference_lost


@every_provider
def test_a_refused_connection_is_not_charged(stub, name, address, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        provider = stub.build_provider(name, url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        failure = capture_result(provider.start, address)
        assert_no_secret(capture_result(provider.poll, address, "reference"), caplog)
    assert "Connection refused" in str(failure)
    assert not failure.maybe_charged


@every_provider
@pytest.mark.parametrize(("mode", "retry_after"), [("401", None), ("402", None), ("429", 1)])
def test_a_refusal_is_not_charged(stub, name, mode, retry_after, address):
    stub.configure(mode)
    failure = capture_result(stub.build_provider(name).start, address)
    assert mode in str(failure)
    assert (failure.maybe_charged, failure.retry_after) == (False, retry_after)


@every_provider
@pytest.mark.parametrize("key", [None, " ", "a-wrong-key"])
def test_a_missing_or_wrong_key_is_unavailable_and_free(stub, name, key, address):
    assert not capture_result(stub.build_provider(name, key=key).start, address).maybe_charged
    assert stub.count_paid_calls(address) == 0


def test_stub_state_survives_a_restart(serve_routes, tmp_path, address):
    with serve_routes(build_aml_routes(tmp_path)) as before:
        before.configure("ok", risky=[address])
        before.configure("pending")
        reference = before.build_provider("amlbot").start(address).reference
    with serve_routes(build_aml_routes(tmp_path)) as after:
        after.configure("ok")
        assert after.build_provider("amlbot").poll(address, reference).score == 100
        assert after.count_paid_calls(address) == 1


@pytest.mark.parametrize(
    ("controls", "expected_field"),
    [({"mode": "fine"}, b"mode"), ({"mode": "ok", "risky": ["x"]}, b"risky")],
)
def test_stub_error_names_the_invalid_setting(stub, controls, expected_field):
    reply = stub.http.request("PUT", f"{stub.url}/control/aml", json=controls)
    assert reply.status == 422
    assert expected_field in reply.body
