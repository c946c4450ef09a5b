import pytest

from keyatlas.features.enrolment.schedule import build_schedule


@pytest.mark.parametrize(
    ("target_count", "sitting_size", "expected"),
    [
        (400, 50, [(5, 1), (20, 1), (50, 1), (100, 2), (150, 3), (400, 8)]),
        (20, 10, [(5, 1), (20, 2)]),
        (60, 200, [(5, 1), (20, 1), (50, 1), (60, 1)]),
    ],
)
def test_build_schedule_ends_at_target(target_count, sitting_size, expected):
    schedule = build_schedule(target_count, sitting_size)

    assert [(each.repetitions, each.sitting) for each in schedule] == expected
