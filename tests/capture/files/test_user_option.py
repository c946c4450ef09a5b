"""The missing-user error suggests `--user` only in the commands that have that option."""

import pytest

from tests.capture.files.samples import build_cmu_frame
from tests.support.deployment import Deployment

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("command", "has_user_option"),
    [
        ("import", True),
        ("score --out scores.csv", True),
        ("evaluate", False),
        ("demo --data", False),
    ],
)
def test_missing_user_error_matches_command_options(tmp_path, command, has_user_option):
    path = tmp_path / "typing.csv"
    build_cmu_frame().drop(columns="subject").to_csv(path, index=False)

    message = Deployment(tmp_path / "data").run_expecting_failure(*command.split(), path)

    assert "--user-column NAME" in message
    assert ("--user NAME" in message) == has_user_option
