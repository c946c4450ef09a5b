import pytest
from typer.testing import CliRunner

from keyatlas.cli.main import app
from keyatlas.core import file_identity
from keyatlas.core.errors import InvalidInputError, KeyatlasError
from keyatlas.features.feeds.service.feeds import list_feeds


def run_command(data_directory, *arguments):
    options = ["--home", str(data_directory), *map(str, arguments)]
    return CliRunner().invoke(app, options, catch_exceptions=False)


def test_command_refuses_question_mark_in_data_directory(tmp_path):
    with pytest.raises(KeyatlasError, match=r"does not support '\?'"):
        run_command(tmp_path / "why?" / "home", "token", "list")
    assert list(tmp_path.iterdir()) == []


def test_feed_add_refuses_directory_that_server_does_not_share(
    empty_deployment, tmp_path, monkeypatch
):
    assert (
        run_command(empty_deployment.path, "feed", "add", tmp_path / "shared.jsonl").exit_code == 0
    )
    # The command has imported the real function by now, so only the server's view changes.
    monkeypatch.setattr(file_identity, "get_file_identity", lambda path: (0, 0))

    with pytest.raises(InvalidInputError, match="does not see the same"):
        run_command(empty_deployment.path, "feed", "add", tmp_path / "private.jsonl")

    assert len(empty_deployment.call(list_feeds)) == 1
