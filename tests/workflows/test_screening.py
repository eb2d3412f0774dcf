import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from workflows.compliance.screening import CATEGORIES, Exposure, NoData, Policy, Scored

SEVERITY = ["pass", "hold", "reject"]
scores = st.floats(0, 100)
categories = st.frozensets(st.sampled_from(CATEGORIES))


@pytest.mark.parametrize(
    ("score", "verdict"),
    [(0, "pass"), (30, "pass"), (30.01, "hold"), (80, "hold"), (80.01, "reject"), (100, "reject")],
)
def test_a_score_on_a_boundary_belongs_to_the_lower_band(score, verdict):
    assert Policy(reject_above=80).evaluate_result(Scored(score), "outgoing")[0] == verdict


def test_default_policy_holds_the_maximum_score():
    assert Policy().evaluate_result(Scored(100), "incoming") == ("hold", "score 100 is above 30")


def test_a_vetoed_category_holds_at_any_score_and_is_named():
    result = Scored(0, frozenset({"sanctions", "gambling"}))
    assert Policy().evaluate_result(result, "outgoing") == ("hold", "vetoed category: sanctions")
    assert Policy(vetoes=("mixer",)).evaluate_result(result, "outgoing")[0] == "pass"


@pytest.mark.parametrize(
    ("exposures", "veto_share_percent", "rule"),
    [
        ([("sanctions", 9.9, False)], 10, "score 3 is at most 30"),
        ([("sanctions", 6, False), ("ransom", 6, False)], 10, "score 3 is at most 30"),
        ([("gambling", 90, True)], 10, "score 3 is at most 30"),
        ([("ransom", 5, False)] * 2, 10, "vetoed category: ransom (10% indirect exposure)"),
        ([("ransom", 0, False)], 0, "vetoed category: ransom (0% indirect exposure)"),
        ([("sanctions", 0, True)], 100, "vetoed category: sanctions"),
        ([("sanctions", None, False)], 100, "vetoed category: sanctions"),
    ],
)
def test_exposure_vetoes_if_direct_or_large(exposures, veto_share_percent, rule):
    result = Scored(3, exposures=(Exposure(*fields) for fields in exposures))
    policy = Policy(veto_share_percent=veto_share_percent)
    verdict = "hold" if rule.startswith("vetoed") else "pass"
    assert policy.evaluate_result(result, "outgoing") == (verdict, rule)


@pytest.mark.parametrize(
    "fields", [("sanction", 1), ("scam", float("nan")), ("scam", -1), ("scam", 1, None)]
)
def test_invalid_exposure_is_refused(fields):
    with pytest.raises(ValueError, match=r"is not one of|must be"):
        Exposure(*fields)


def test_no_data_holds_unless_its_direction_says_otherwise():
    assert Policy().evaluate_result(NoData(), "outgoing")[0] == "hold"
    policy = Policy(no_data={"outgoing": "pass"})
    assert policy.evaluate_result(NoData(), "outgoing")[0] == "pass"
    assert policy.evaluate_result(NoData(), "incoming")[0] == "hold"


@given(scores, scores, categories, categories, st.floats(0, 99), scores)
def test_more_risk_never_gives_a_milder_verdict(
    score, other_score, base, extra, hold_above, reject_above
):
    policy = Policy(hold_above=hold_above, reject_above=max(hold_above, reject_above))
    milder, _ = policy.evaluate_result(Scored(min(score, other_score), base), "outgoing")
    worse, _ = policy.evaluate_result(Scored(max(score, other_score), base | extra), "outgoing")
    assert SEVERITY.index(milder) <= SEVERITY.index(worse)


@pytest.mark.parametrize("score", [-0.1, 100.1, float("nan"), float("inf"), True, False])
def test_a_score_outside_the_scale_cannot_be_built(score):
    with pytest.raises(ValueError, match="from 0 to 100"):
        Scored(score)


@pytest.mark.parametrize(
    "settings",
    [
        {"hold_above": 100},
        {"hold_above": float("nan")},
        {"hold_above": 50, "reject_above": 40},
        {"vetoes": ["sanction"]},
        {"no_data": {"incoming": "allow"}},
        {"max_age_hours": 0},
        {"veto_share_percent": 101},
        {"hold_over": 10},
    ],
)
def test_invalid_or_pass_all_policy_is_refused(settings):
    with pytest.raises(ValidationError):
        Policy(**settings)


@pytest.mark.parametrize("categories", [{"Sanctions"}, "sanctions"])
def test_unknown_category_is_refused(categories):
    with pytest.raises(ValueError, match="is not one of sanctions"):
        Scored(1, categories)
