import numpy as np
import pytest

from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import ForbiddenError, NotFoundError
from keyatlas.core.permissions import CLI_ACTOR, Actor, Role
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.training.service.models import delete_models
from keyatlas.features.verification.timing_comparison import compare_timings, describe_timings
from keyatlas.features.visualisation.service.explanation import (
    NO_IMAGES_NOTE,
    QUANTISATION_NOTE,
    explain_login,
)
from model.quantisation import TimingQuantisation
from store.configuration import Password
from tests.support.deployment import TIMEOUT_S
from tests.support.logins import send_login_body
from tests.support.typists import ENROLLED, build_login_body, build_typical_body

USER, OTHER_USER = ENROLLED[:2]


def submit_and_explain(context, body):
    assert context.outlines.wait_until_complete(TIMEOUT_S)
    return explain_login(context, CLI_ACTOR, send_login_body(context, body).seq)


def build_median_attempt():
    reference_ms = USER.generate_attempts(100, 100)
    presses_ms = np.cumsum([0, *np.median(np.diff(reference_ms[..., 0]), axis=0)])
    holds_ms = np.median(reference_ms[..., 1] - reference_ms[..., 0], axis=0)
    return np.c_[presses_ms, presses_ms + holds_ms], reference_ms


def test_explain_login_names_outlying_hold_and_gap(context):
    keys_ms, _ = build_median_attempt()
    keys_ms[3, 1] = keys_ms[3, 0] + 900
    keys_ms[10] += 3000
    explanation = submit_and_explain(context, build_login_body(USER, keys=keys_ms.tolist()))

    assert [each.label for each in explanation.timings if each.off] == ["e", "l→↵"]
    assert "the hold of “e” was 900 ms" in explanation.sentence
    assert "the gap from “l” to Return was 3," in explanation.sentence
    assert np.shape(explanation.image) == np.shape(explanation.typical_image) != ()
    assert explanation.image != explanation.typical_image


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (None, ["the hold of key 1", "the gap from key 1 to key 2"]),
        ("a abcdefgh", ["the hold of “a” (key 1)", "the gap from “a” (key 1) to Space"]),
    ],
)
def test_compare_timings_names_keys_unambiguously(text, names):
    timings = compare_timings(*build_median_attempt(), Password(1, text, True, 11, get_utc_now()))

    assert [each.name for each in timings[:2]] == names
    assert describe_timings(timings) == "No single hold or gap was far from the usual."


def test_describe_timings_reports_overall_pace_change():
    keys_ms, reference_ms = build_median_attempt()
    timings = compare_timings(
        keys_ms * 1.5, reference_ms, Password(1, None, True, 11, get_utc_now())
    )

    assert describe_timings(timings).endswith("holds were 50% longer and gaps were 50% longer.")


def test_explain_login_reports_resemblance_to_enrolled_impostor(context):
    impostor = submit_and_explain(context, build_typical_body(OTHER_USER, user=USER.name))

    assert (impostor.headline, impostor.resemblance.user) == ("Flagged", OTHER_USER.name)
    assert "not identification" in impostor.resemblance.sentence


def test_explain_login_reports_no_resemblance_for_outlier(context):
    keys_ms, _ = build_median_attempt()
    outlier = submit_and_explain(context, build_login_body(USER, keys=(keys_ms * 6).tolist()))

    assert (outlier.headline, outlier.resemblance) == ("Flagged", None)


def test_explain_login_marks_device_new_until_accepted_on_it(context):
    bodies = [
        build_typical_body(USER, 0, device="desktop"),
        build_typical_body(USER, 1, device="desktop"),
        build_typical_body(OTHER_USER, 0, user=USER.name, device="elsewhere"),
        build_typical_body(OTHER_USER, 1, user=USER.name, device="elsewhere"),
    ]
    explanations = [submit_and_explain(context, body) for body in bodies]

    assert [each.device_is_new for each in explanations] == [None, False, True, True]
    history = [each.verdict for each in explanations[-1].history]
    assert history == ["accepted", "accepted", "flagged"]


def test_explain_login_uses_profile_and_thresholds_from_decision_time(context):
    original = submit_and_explain(context, build_typical_body(OTHER_USER, user=USER.name))
    for repetition in range(6):
        send_login_body(context, build_typical_body(USER, repetition))
    change_settings(context, CLI_ACTOR, {"false_match_rate": 0.05})
    delete_models(context, CLI_ACTOR, {context.config.model.id}, "test")
    current = explain_login(context, CLI_ACTOR, original.login.seq)

    assert current.accept_up_to == original.accept_up_to != context.config.thresholds.accept
    assert (current.timings, current.sentence) == (original.timings, original.sentence)
    assert (current.image, current.notes) == (None, [NO_IMAGES_NOTE])


def test_explain_login_supports_attempt_without_return(context):
    body = build_typical_body(USER, without_return=True)
    explanation = submit_and_explain(context, {**body, "keys": body["keys"][:-1]})

    assert len(explanation.timings) == 19 and explanation.image


def test_explain_login_gives_reason_for_unscored_attempt(context):
    explanation = submit_and_explain(context, build_login_body(USER, user="nobody"))

    assert (explanation.headline, explanation.timings) == ("Not scored", [])
    assert explanation.reasons == ["Nobody with this name is enrolled."]


def test_explain_login_rejects_unknown_seq(context):
    with pytest.raises(NotFoundError, match="login attempt"):
        explain_login(context, CLI_ACTOR, 99_999)


def test_explain_login_forbids_wall_role():
    with pytest.raises(ForbiddenError, match="wall role"):
        explain_login(None, Actor("wall", Role.WALL), 1)


def test_explain_login_notes_quantisation_mismatch(context, monkeypatch):
    monkeypatch.setattr(
        TimingQuantisation, "estimate", lambda durations_ms: TimingQuantisation(16.0, 1.0)
    )
    quantised = np.round(np.array(build_typical_body(USER, 1)["keys"]) / 16) * 16

    assert QUANTISATION_NOTE in submit_and_explain(context, build_typical_body(USER)).notes
    assert (
        QUANTISATION_NOTE
        not in submit_and_explain(context, build_login_body(USER, keys=quantised.tolist())).notes
    )
