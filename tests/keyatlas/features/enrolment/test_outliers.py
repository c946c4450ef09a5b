import numpy as np
import pytest

from capture.files.reader import read_attempts
from keyatlas.features.enrolment.outliers import MIN_REFERENCE_COUNT, is_outlier
from tests.support.typists import ENROLLED


@pytest.fixture(scope="module")
def first_sittings(cmu_file):
    return read_attempts([cmu_file]).keys_ms.reshape(51, 400, 11, 2)[:, :50]


def test_is_outlier_rejects_few_genuine_entries(first_sittings):
    indices = range(MIN_REFERENCE_COUNT, 50)
    assert (
        np.mean(
            [is_outlier(genuine[:n], genuine[n]) for genuine in first_sittings for n in indices]
        )
        < 0.01
    )


def test_is_outlier_detects_most_impostors_within_five_entries(first_sittings):
    pairs = zip(first_sittings, np.roll(first_sittings, 1, axis=0), strict=True)
    detected = [
        any(is_outlier(genuine, keys) for keys in impostor[:5]) for genuine, impostor in pairs
    ]
    assert np.mean(detected) > 0.6


def test_is_outlier_tolerates_one_long_hesitation():
    *reference_ms, keys_ms = ENROLLED[0].generate_attempts(0, 31)
    keys_ms[5:] += 4000
    assert not is_outlier(np.array(reference_ms), keys_ms)
