import pytest

from model.comparator.fusion import (
    KNOWN_USER_Z_OFFSET,
    PRETRAINED_FUSION_WEIGHTS,
    TrainedComparator,
)


@pytest.mark.parametrize(("user_count", "expected_share"), [(1, 0), (10, 0), (25, 0.5), (5000, 1)])
def test_calibrate_loosens_only_large_deployments(user_count, expected_share):
    comparator = TrainedComparator.calibrate({}, user_count, attempt_count=200 * user_count)

    assert comparator.known_user_z_offset == pytest.approx(expected_share * KNOWN_USER_Z_OFFSET)


def test_calibrate_weights_comparator_more_after_short_training_set():
    weights = [TrainedComparator.calibrate({}, 1, count).fusion_weight for count in (20, 20_000)]

    assert weights == pytest.approx(PRETRAINED_FUSION_WEIGHTS)
    assert weights[0] > 0.5 > weights[1]
