from dataclasses import replace

import numpy as np
import pytest

from model.decision import AdaptationInput, Probe, UserState, decide_attempt
from model.features import compute_durations
from model.profile import (
    MAX_HISTORY_LENGTH,
    adapt_profile,
    build_profile,
    build_profile_from_log,
    score,
    score_parts,
)
from model.stream import judge_rows
from model.verdict import Thresholds, compute_thresholds
from tests.model.population import (
    ENROLLED_TYPISTS,
    IMPOSTOR_TYPISTS,
    TYPISTS,
    enrol_attempts,
    enrol_typist,
    generate_probes,
    train_quick_model,
)

pytestmark = pytest.mark.slow

GENUINE_TYPIST = ENROLLED_TYPISTS[0]
THRESHOLDS = compute_thresholds()
PROBES = generate_probes([GENUINE_TYPIST, *IMPOSTOR_TYPISTS[:3]], 10)


def compute_accept_rate(model, profile, keys_ms):
    return np.mean(score(model, profile, model.encode(keys_ms)) <= THRESHOLDS.accept)


@pytest.mark.parametrize("enrolled", [20, 200])
def test_build_profile_equals_incremental_adaptation(population_model, enrolled):
    keys_ms = GENUINE_TYPIST.generate_attempts(0, enrolled + MAX_HISTORY_LENGTH + 40)
    features, probes = population_model.encode(keys_ms), population_model.encode(PROBES)
    profile = build_profile(population_model, features[:enrolled], features[:0])
    for end in range(enrolled + 1, len(features) + 1):
        profile = adapt_profile(population_model, profile, features[end - 1 : end])
        if end % 7 == 0:
            expected = pytest.approx(score(population_model, profile, probes), abs=1e-3)
            built = build_profile(population_model, features[:enrolled], features[enrolled:end])
            from_keys = build_profile_from_log(
                population_model, keys_ms[:end], np.arange(end) >= enrolled
            )
            assert score(population_model, built, probes) == expected
            assert score(population_model, from_keys, probes) == expected


def test_score_is_independent_of_batch(population_model):
    profile, keys_ms = enrol_typist(population_model, GENUINE_TYPIST), generate_probes(TYPISTS, 20)
    batched = score(population_model, profile, population_model.encode(keys_ms))
    alone = [
        score(population_model, profile, population_model.encode(each[None]))[0] for each in keys_ms
    ]
    np.testing.assert_allclose(alone, batched, atol=1e-3)


def test_score_parts_each_separate_impostors(population_model):
    for risks in score_parts(
        population_model,
        enrol_typist(population_model, GENUINE_TYPIST),
        population_model.encode(PROBES),
    ):
        assert np.median(risks[:10]) < THRESHOLDS.accept < np.median(risks[10:])


@pytest.mark.parametrize("factor", [0, 1e-3, 1e4])
def test_score_flags_extreme_speed_within_scale(population_model, factor):
    risks = score(
        population_model,
        enrol_typist(population_model, GENUINE_TYPIST),
        population_model.encode(PROBES * factor),
    )
    assert ((risks > THRESHOLDS.flag) & (risks < 100)).all()


def test_build_profile_handles_identical_attempts(population_model):
    same = np.repeat(PROBES[:1], 20, axis=0)
    profile = enrol_attempts(population_model, same)
    assert compute_accept_rate(population_model, profile, PROBES[:1]) == 1
    assert compute_accept_rate(population_model, profile, PROBES[10:]) == 0


@pytest.mark.parametrize("user_count", [1, 2, 10])
def test_profile_meets_error_rates_in_small_population(user_count):
    # With much less training, how the processor rounds moves these rates by several points.
    model = train_quick_model(TYPISTS[:user_count], effort=0.25)
    profiles = {typist: enrol_typist(model, typist) for typist in TYPISTS[:user_count]}
    impostors_ms = generate_probes(IMPOSTOR_TYPISTS)
    assert (
        np.mean([compute_accept_rate(model, p, generate_probes([t])) for t, p in profiles.items()])
        > 0.8
    )
    assert np.mean([compute_accept_rate(model, p, impostors_ms) for p in profiles.values()]) < 0.03


def test_profile_protects_unseen_users_of_single_user_model():
    model = train_quick_model([GENUINE_TYPIST], effort=0.05)
    profiles = {typist: enrol_typist(model, typist) for typist in TYPISTS[1:10]}
    impostors_ms = generate_probes(IMPOSTOR_TYPISTS)
    assert enrol_typist(model, GENUINE_TYPIST).z_offset == 0
    assert (
        np.mean([compute_accept_rate(model, p, generate_probes([t])) for t, p in profiles.items()])
        > 0.6
    )
    assert np.mean([compute_accept_rate(model, p, impostors_ms) for p in profiles.values()]) < 0.03


def test_build_profile_from_log_applies_reenrolment(population_model):
    learned, accept_rates = np.repeat([False, True, False], [100, 300, 100]), []
    for changed in ENROLLED_TYPISTS[1:]:
        keys_ms = np.concatenate(
            [GENUINE_TYPIST.generate_attempts(0, 400), changed.generate_attempts(100, 100)]
        )
        profile = build_profile_from_log(population_model, keys_ms, learned)
        assert (profile.enrolled_count, profile.learned_count) == (200, 300)
        accept_rates.append(
            compute_accept_rate(population_model, profile, generate_probes([changed]))
        )
    assert np.mean(accept_rates) > 0.75


def test_judge_rows_adapts_copy_of_profile_to_faster_typing(population_model):
    profile, practised = (
        enrol_typist(population_model, GENUINE_TYPIST, 20),
        population_model.encode(GENUINE_TYPIST.generate_attempts(20, 400)),
    )
    claimed, profiles = np.full(len(practised), "user"), {"user": profile}
    frozen, adaptive = (
        judge_rows(population_model, profiles, claimed, practised, THRESHOLDS, adapt=adapt).score[
            -100:
        ]
        for adapt in (False, True)
    )
    assert adaptive.mean() < frozen.mean() - 3
    assert profiles["user"].learned_count == 0


def test_judge_rows_equals_deciding_one_at_a_time(population_model):
    order = np.random.default_rng(0).permutation(120)
    keys_ms = np.concatenate(
        [generate_probes([GENUINE_TYPIST], 90), generate_probes(IMPOSTOR_TYPISTS, 1)]
    )[order]
    attempts, start = (
        population_model.encode(keys_ms),
        enrol_typist(population_model, GENUINE_TYPIST, 100),
    )
    state = UserState(start)
    risks, verdicts = [], []
    for row in range(len(attempts)):
        features = attempts[row : row + 1]
        [risk] = score(population_model, state.profile, features)
        adaptation = AdaptationInput(population_model, features, attempts[:row].__getitem__)
        result, state = decide_attempt(
            state, Probe(row, risk), THRESHOLDS, adaptation=adaptation, independent=True
        )
        risks.append(risk)
        verdicts.append(result.verdict)
    claimed = np.full(len(attempts), "user")
    scored = judge_rows(
        population_model, {"user": start}, claimed, attempts, THRESHOLDS, adapt=True
    )
    assert state.profile.learned_count > 20
    np.testing.assert_allclose(scored.score, risks, atol=1e-3)
    assert scored.verdict.tolist() == verdicts


def test_judge_rows_does_not_adapt_to_scripted_row(population_model):
    scripted_ms = np.arange(population_model.key_count)[:, None] * 150.0 + [0, 80]
    attempts = population_model.encode(
        np.concatenate([[scripted_ms], generate_probes([GENUINE_TYPIST], 1)])
    )
    profiles, claimed = (
        {"user": enrol_typist(population_model, GENUINE_TYPIST, 100)},
        np.full(len(attempts), "user"),
    )
    permissive = Thresholds(accept=100, flag=100, learn=100)
    adaptive, frozen = (
        judge_rows(population_model, profiles, claimed, attempts, permissive, adapt=adapt)
        for adapt in (True, False)
    )
    assert adaptive.verdict[0] == frozen.verdict[0] == "flagged"
    assert adaptive.score[1] == pytest.approx(frozen.score[1], abs=1e-3)


def quantise(keys_ms):
    return np.round(keys_ms / 8) * 8


def compute_quantisation_penalty(model, probes):
    """Return the risk that the penalty adds, for a profile enrolled on an 8 ms clock."""
    profile = enrol_attempts(model, quantise(GENUINE_TYPIST.generate_attempts(0, 200)))
    unpenalised = replace(profile, quantisation=None)
    return score(model, profile, probes) - score(model, unpenalised, probes)


def test_score_penalises_other_keyboard(population_model):
    probes = population_model.encode(generate_probes([GENUINE_TYPIST]))
    assert np.median(compute_quantisation_penalty(population_model, probes)) > 5


def test_score_gives_no_bonus_for_same_keyboard(population_model):
    probes = population_model.encode(quantise(generate_probes([GENUINE_TYPIST])))
    assert not compute_quantisation_penalty(population_model, probes).any()


def test_score_does_not_penalise_synthetic_attempts(population_model):
    probes = population_model.encode_durations(compute_durations(generate_probes([GENUINE_TYPIST])))
    assert not compute_quantisation_penalty(population_model, probes).any()
