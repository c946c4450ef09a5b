import math
import subprocess
import sys

import pytest

from capture.timings import MAX_INTERVAL_MS, find_timing_error

LIMIT_MS = MAX_INTERVAL_MS


@pytest.mark.parametrize(
    "keys",
    [
        pytest.param([[0, 90], [200, 280]], id="plain"),
        pytest.param([[0, 300], [100, 150]], id="overlapping"),
        pytest.param([[0, 0], [0, 0]], id="coarse clock"),
        pytest.param([[-500, -400], [-300, -200]], id="negative origin"),
        pytest.param([[1.8e12, 1.8e12 + 90], [1.8e12 + 200, 1.8e12 + 280]], id="epoch origin"),
        pytest.param([[0, LIMIT_MS], [LIMIT_MS, LIMIT_MS + 80]], id="at the limit"),
    ],
)
def test_find_timing_error_accepts_valid_attempt(keys):
    assert find_timing_error(keys) is None


@pytest.mark.parametrize(
    ("second_key", "expected_message"),
    [
        ([math.nan, 280], "press time of key 2"),
        ([200, math.inf], "release time of key 2"),
        ([200, 199], "Key 2 is released before it is pressed"),
        ([-1, 80], "Key 2 is pressed before key 1"),
        ([LIMIT_MS + 1, LIMIT_MS + 80], "gap between keys 1 and 2 is past the limit of 120 s"),
        ([200, LIMIT_MS + 201], "hold of key 2 is past the limit of 120 s"),
        ([200], "Key 2 needs two times"),
    ],
)
def test_find_timing_error_names_first_invalid_key(second_key, expected_message):
    assert expected_message in find_timing_error([[0, 90], second_key, [math.nan, 0]])


def test_timings_module_does_not_import_numpy():
    script = "import sys, capture.timings; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
