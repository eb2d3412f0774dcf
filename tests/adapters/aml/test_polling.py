"""`screen_until_final`, through the production adapters against the stub."""

import pytest

from adapters.aml.builtin import PROVIDERS
from adapters.aml.polling import screen_until_final
from adapters.aml.provider import ProviderUnavailable


@pytest.mark.parametrize("name", PROVIDERS)
def test_pending_check_is_polled_to_its_score_with_one_paid_call(stub, name, address):
    stub.configure("ok", pending_polls=3, risky=[address])
    provider = stub.build_provider(name)
    result = screen_until_final(provider, address, timeout_seconds=30, poll_seconds=0.01)
    assert result.score >= 99
    assert stub.count_paid_calls(address) == 1


@pytest.mark.parametrize(
    ("mode", "message"),
    [("pending", "did not finish the check within 0.2 seconds"), ("score_missing", "data.score")],
)
def test_timeout_reports_the_last_cause(stub, address, mode, message):
    stub.configure(mode)
    provider = stub.build_provider("misttrack")
    with pytest.raises(ProviderUnavailable, match=message):
        screen_until_final(provider, address, timeout_seconds=0.2, poll_seconds=0.01)
    assert stub.count_paid_calls(address) == 1
