import subprocess
import sys
from statistics import NormalDist

import numpy as np
import pytest

from model.comparator.template import KEYS_PER_CHUNK, MAX_ENROLMENT_SIZE, build_template
from model.comparator.weights import load_pretrained_weights
from tests.model.comparator.simulated import simulate_episodes

ACCEPT_Z_SCORE = NormalDist().inv_cdf(0.01)


def build_pretrained_template(enrolment_ms):
    return build_template(load_pretrained_weights(), enrolment_ms)


def compute_accepted_shares(**options):
    """Return the shares of simulated (genuine, impostor) probes under the 1% threshold."""
    batch = simulate_episodes(episode_count=150, probe_count=30, **options)
    z_scores = [
        build_pretrained_template(enrolment_ms).compute_z_scores(probes_ms)
        for enrolment_ms, probes_ms in zip(batch.enrolment_ms, batch.probes_ms, strict=True)
    ]
    return (np.array(z_scores) <= ACCEPT_Z_SCORE).reshape(150, 2, 30).mean(axis=(0, 2))


@pytest.fixture
def template():
    return build_pretrained_template(simulate_episodes().enrolment_ms[0])


@pytest.mark.parametrize(
    ("key_count", "enrolment_size"), [(2, 5), (4, 128), (10, 5), (16, 20), (64, 5)]
)
def test_z_scores_hold_false_match_rate_on_simulated_typists(key_count, enrolment_size):
    genuine_share, impostor_share = compute_accepted_shares(
        key_count=key_count, enrolment_size=enrolment_size
    )

    assert impostor_share < 0.02
    assert genuine_share > (0.5 if key_count >= 10 else 0.08)


def test_compute_logits_is_independent_of_other_probes(template):
    probes_ms = simulate_episodes(probe_count=KEYS_PER_CHUNK // 10).probes_ms[0]

    separate = [template.compute_logits(probe_ms[None])[0] for probe_ms in probes_ms]

    assert template.compute_logits(probes_ms) == pytest.approx(separate, abs=1e-3)


def test_compute_logits_accepts_empty_batch(template):
    assert template.compute_logits(np.empty((0, 19))).shape == (0,)


def test_compute_z_scores_preserves_order_of_extreme_penalties(template):
    probes_ms = np.full((5, 19), 150.0)

    z_scores = template.compute_z_scores(probes_ms, np.array([-900.0, -800, 0, 800, 900]))

    assert (np.diff(z_scores) > 0).all()


@pytest.mark.parametrize("duration_ms", [-5.0, 0.0, 1.0, 3000.0, 1e12])
def test_compute_z_scores_rejects_implausible_probe(template, duration_ms):
    assert template.compute_z_scores(np.full((1, 19), duration_ms))[0] > 0


def test_build_template_handles_identical_attempts():
    attempt_ms = simulate_episodes().enrolment_ms[0, :1]
    template = build_pretrained_template(attempt_ms.repeat(5, axis=0))

    same, slower = template.compute_z_scores(np.vstack([attempt_ms, 2 * attempt_ms]))

    assert same < ACCEPT_Z_SCORE < slower


def test_build_template_ignores_attempts_beyond_limit():
    batch = simulate_episodes(enrolment_size=MAX_ENROLMENT_SIZE + 50)
    whole, latest = (
        build_pretrained_template(batch.enrolment_ms[0, start:]).compute_logits(batch.probes_ms[0])
        for start in (0, 50)
    )

    assert np.array_equal(whole, latest)


@pytest.mark.parametrize(
    ("enrolment_ms", "message"),
    [
        (np.ones((4, 19)), "4 attempts, fewer than MIN_SCORED_ATTEMPTS=5"),
        (np.ones((5, 1)), "2 to 64 keys, but has 1"),
        (np.ones((5, 129)), "2 to 64 keys, but has 65"),
        (np.ones((5, 20)), r"shape \(attempts, 2K - 1\), not \(5, 20\)"),
        (np.full((5, 19), np.nan), "not finite"),
    ],
)
def test_build_template_rejects_invalid_enrolment(enrolment_ms, message):
    with pytest.raises(ValueError, match=message):
        build_pretrained_template(enrolment_ms)


def test_compute_logits_rejects_other_key_count(template):
    with pytest.raises(ValueError, match="probes_ms has 9 keys, but the template has 10"):
        template.compute_logits(np.ones((1, 17)))


def test_scoring_modules_do_not_import_torch():
    program = (
        "import sys, model.comparator.template, model.comparator.weights, model.comparator.clock;"
        "sys.exit('torch' in sys.modules)"
    )

    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
