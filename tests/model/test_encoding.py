import numpy as np
import pytest

from model.encoding import (
    CLIP_SD,
    ENCODERS,
    compute_angles,
    compute_gadf,
    compute_gasf,
    compute_markov_field,
)
from model.features import TimingScaler, compute_durations
from tests.model.population import ENROLLED_TYPISTS, generate_probes

TIMINGS = np.random.default_rng(0).normal(0, 1.5, (20, 31)).astype(np.float32)


@pytest.mark.parametrize(
    ("encode", "method"), [(compute_gadf, "difference"), (compute_gasf, "summation")]
)
@pytest.mark.slow
def test_angular_fields_match_pyts(encode, method, monkeypatch):
    monkeypatch.setattr("numba.config.DISABLE_JIT", True)  # importing would compile for 25 s
    from pyts.image import GramianAngularField

    reference = GramianAngularField(method=method, sample_range=None)
    expected = reference.transform(np.cos(compute_angles(TIMINGS)).astype(np.float64))
    np.testing.assert_allclose(encode(TIMINGS), expected, atol=1e-5)


def test_compute_gadf_preserves_typing_speed():
    durations_ms = compute_durations(generate_probes(ENROLLED_TYPISTS))
    scaling = TimingScaler.fit(durations_ms, len(ENROLLED_TYPISTS))
    normal, slow = (compute_gadf(scaling.standardise(durations_ms * factor)) for factor in (1, 2))
    assert np.abs(normal - slow)[:, 0].mean() > 0.2


def test_compute_gadf_keeps_timings_in_first_column():
    decoded = np.arcsin(compute_gadf(TIMINGS)[:, 1:, 0]) / np.radians(54) * -CLIP_SD
    np.testing.assert_allclose(decoded, TIMINGS.clip(-CLIP_SD, CLIP_SD), atol=1e-4)


def test_compute_markov_field_holds_transition_probabilities():
    # With the anchor in front, the states are middle, low, high, low, low.
    [field] = compute_markov_field(np.array([[-3, 3, -3, -3]], np.float32))
    np.testing.assert_allclose(field[1], [0, 0.5, 0.5, 0.5, 0.5])
    np.testing.assert_allclose(field[2], [0, 1, 0, 1, 1])


@pytest.mark.parametrize("encoding", ENCODERS)
def test_encoders_treat_rows_independently(encoding):
    encode = ENCODERS[encoding]
    assert encode(TIMINGS).dtype == np.float32
    np.testing.assert_allclose(encode(TIMINGS[3:4])[0], encode(TIMINGS)[3], atol=1e-6)
