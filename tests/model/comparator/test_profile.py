"""The comparator in a user's profile: alone, and fused with a trained model."""

from dataclasses import replace

import numpy as np
import pytest

from model.bundle import Model, PretrainedModel
from model.comparator.network import KEY_EMBEDDING
from model.profile import adapt_profile, build_scoring_profile, score
from model.verdict import compute_thresholds
from tests.model.population import (
    ENROLLED_TYPISTS,
    IMPOSTOR_TYPISTS,
    TYPISTS,
    generate_probes,
    train_quick_model,
)

ACCEPT = compute_thresholds().accept
KEYS_MS = ENROLLED_TYPISTS[0].generate_attempts(0, 260)
IMPOSTOR_KEYS_MS = generate_probes(IMPOSTOR_TYPISTS, 10)


@pytest.fixture(params=["pretrained", "trained"])
def model(request, population_model):
    return population_model if request.param == "trained" else PretrainedModel(KEYS_MS.shape[1])


def batch_events(keys_ms, interval_ms=50):
    phases = np.random.default_rng(0).random((len(keys_ms), 1, 1))
    return np.ceil(keys_ms / interval_ms + phases) * interval_ms


def compute_accepted_share(model, profile, keys_ms):
    return np.mean(score(model, profile, model.encode(keys_ms)) <= ACCEPT)


def test_build_scoring_profile_needs_five_enrolled_attempts(model):
    assert build_scoring_profile(model, KEYS_MS[:9], np.arange(9) >= 4) is None
    assert build_scoring_profile(model, KEYS_MS[:5]).weights_version == 1


@pytest.mark.parametrize("interval_ms", [50, 100])
@pytest.mark.parametrize("is_enrolment_batched", [False, True])
def test_score_gives_batching_impostors_no_advantage(model, interval_ms, is_enrolment_batched):
    enrolled_ms = (
        batch_events(KEYS_MS[:200], interval_ms) if is_enrolment_batched else KEYS_MS[:200]
    )
    profile = build_scoring_profile(model, enrolled_ms)

    probes_ms = batch_events(IMPOSTOR_KEYS_MS, interval_ms)

    assert compute_accepted_share(model, profile, probes_ms) < 0.04


def test_score_accepts_most_batched_genuine_attempts(model):
    profile = build_scoring_profile(model, KEYS_MS[:200])

    assert compute_accepted_share(model, profile, batch_events(KEYS_MS[200:])) > 0.5


def test_batched_attempts_leave_local_template_unchanged():
    model = PretrainedModel(KEYS_MS.shape[1])
    local = build_scoring_profile(model, KEYS_MS[:20])
    mixed = build_scoring_profile(model, np.vstack([KEYS_MS[:20], batch_events(KEYS_MS[20:40])]))
    probes = model.encode(KEYS_MS[40:50])

    np.testing.assert_array_equal(score(model, mixed, probes), score(model, local, probes))


@pytest.mark.parametrize("enrolled_count", [46, 150])
def test_adapt_profile_matches_rebuilt_profile_in_each_condition(model, enrolled_count):
    probes = model.encode(np.vstack([KEYS_MS[-2:], batch_events(KEYS_MS[-2:])]))
    profile = build_scoring_profile(model, KEYS_MS[:enrolled_count])
    for count in range(enrolled_count + 1, enrolled_count + 10):
        profile = adapt_profile(model, profile, model.encode(KEYS_MS[count - 1 : count]))
        rebuilt = build_scoring_profile(model, KEYS_MS[:count], np.arange(count) >= enrolled_count)

        assert score(model, profile, probes) == pytest.approx(
            score(model, rebuilt, probes), abs=0.01
        )


def test_score_compares_first_keys_of_very_long_password():
    keys_ms = np.hstack([KEYS_MS[:30] + 10_000 * index for index in range(8)])
    model = PretrainedModel(keys_ms.shape[1])

    risks = score(model, build_scoring_profile(model, keys_ms[:20]), model.encode(keys_ms[20:]))

    assert np.isfinite(risks).all()


def test_saved_model_keeps_comparator(population_model, tmp_path):
    population_model.save(tmp_path)
    models = [population_model, Model.load(tmp_path), replace(population_model, comparator=None)]

    original, loaded, unfused = (
        score(each, build_scoring_profile(each, KEYS_MS[:200]), each.encode(KEYS_MS[200:]))
        for each in models
    )

    np.testing.assert_array_equal(loaded, original)
    assert np.abs(unfused - original).max() > 1


def test_train_fine_tunes_comparator_from_ten_users(population_model):
    model = train_quick_model(TYPISTS[:10], attempt_count=20)

    assert KEY_EMBEDDING in model.comparator.weights
    assert KEY_EMBEDDING not in population_model.comparator.weights
