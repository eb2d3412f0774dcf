"""What `@step` rejects, and how it converts a function's result."""

import pytest

import tonrail
from adapters.settings import Settings
from steps.framework.results import convert_to_outcome


@pytest.mark.parametrize("fact", ["screening", "reservation", "delivery", "settlement", "owner"])
def test_a_plugin_step_cannot_provide_a_built_in_fact(fact):
    with pytest.raises(tonrail.ConfigurationError, match=f"only tonrail can provide {fact}"):
        tonrail.step("custom", provides=("kyc", fact))(lambda run: None)


def test_an_async_function_is_rejected_when_it_is_decorated():
    async def check_run(run): ...

    with pytest.raises(tonrail.ConfigurationError, match="async"):
        tonrail.step("custom")(check_run)


def test_an_output_that_is_nested_too_deep_is_an_error():
    output = {}
    for _ in range(198):
        output = {"child": output}

    with pytest.raises(ValueError, match="nested at most 32"):
        convert_to_outcome(output)


def test_a_secret_is_redacted_from_an_outcomes_detail():
    key = Settings({"TONRAIL_PARTNER_KEY": "the-partners-key"}).require("PARTNER_KEY")

    outcome = convert_to_outcome(tonrail.Block("partner_down", f"GET /?key={key}"))

    assert outcome == tonrail.Block("partner_down", "GET /?key=[secret]")
