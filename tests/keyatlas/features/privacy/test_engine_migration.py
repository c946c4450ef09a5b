"""`backup` and `restore` between DuckDB and PostgreSQL."""

import os

import pytest

from keyatlas.application import open_application
from keyatlas.core.data_directory import DATABASE_URL_VARIABLE, DataDirectory
from keyatlas.core.errors import ConflictError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.privacy import restore
from keyatlas.features.privacy.restore import restore_backup
from keyatlas.features.privacy.service.erasure import erase_user
from keyatlas.features.verification.service.logins import list_logins
from keyatlas.features.verification.service.rederivation import rederive_all
from tests.support.backups import create_backup
from tests.support.records import send_traffic
from tests.support.typists import ENROLLED

pytestmark = [pytest.mark.slow, pytest.mark.duckdb_only]


@pytest.fixture
def backup(context, tmp_path):
    send_traffic(context)
    create_backup(context, CLI_ACTOR, tmp_path / "duckdb.zip")
    return tmp_path / "duckdb.zip"


@pytest.fixture
def create_server_directory(postgres, tmp_path):
    """A factory for data directories on one PostgreSQL database."""
    url = postgres.create_database()

    def create_directory(name):
        data_directory = DataDirectory(tmp_path / name)
        data_directory.save_database_url(url)
        return data_directory

    return create_directory


def list_expected_outcomes(logins):
    """A rebuilt profile differs by rounding from one adapted in memory, as after a restart."""
    return [
        (each.seq, each.verdict, each.reasons, pytest.approx(each.score, abs=1e-3))
        for each in logins
    ]


def test_restore_to_postgres_and_back_keeps_decisions(
    context, backup, create_server_directory, tmp_path
):
    stored = list_logins(context, CLI_ACTOR).items
    restore_backup(create_server_directory("first"), backup)
    with open_application(create_server_directory("second")) as on_postgres:
        assert list_logins(on_postgres, CLI_ACTOR).items == stored
        expected = list_expected_outcomes(send_traffic(context, first=2))
        logins = send_traffic(on_postgres, first=2)
        assert [(each.seq, each.verdict, each.reasons, each.score) for each in logins] == expected
        stored = list_logins(on_postgres, CLI_ACTOR).items
        create_backup(on_postgres, CLI_ACTOR, tmp_path / "postgres.zip")

    restore_backup(returned := DataDirectory(tmp_path / "returned"), tmp_path / "postgres.zip")

    with open_application(returned) as on_duckdb:
        assert list_logins(on_duckdb, CLI_ACTOR).items == stored
        assert verify_trail(on_duckdb, CLI_ACTOR).problems == ()
        assert rederive_all(on_duckdb, CLI_ACTOR).matched == len(stored) == 18


def test_restore_to_postgres_repeats_erasure_made_on_other_server(
    backup, create_server_directory, monkeypatch
):
    monkeypatch.setattr(restore, "finish_erasures", lambda *arguments, **options: [])
    restore_backup(first := create_server_directory("first"), backup)
    with open_application(first) as context:
        erase_user(context, CLI_ACTOR, ENROLLED[0].name)

    restore_backup(second := create_server_directory("second"), backup, replace=True)

    with open_application(second) as context:
        assert context.config.find_user(ENROLLED[0].name) is None


def test_restore_to_postgres_requires_replace_for_existing_data(backup, create_server_directory):
    with open_application(create_server_directory("first")):
        pass
    with pytest.raises(ConflictError, match="add --replace"):
        restore_backup(create_server_directory("second"), backup)


def test_restore_to_postgres_refuses_while_server_is_connected(backup, create_server_directory):
    with (
        open_application(create_server_directory("first")),
        pytest.raises(ConflictError, match="Stop every server"),
    ):
        restore_backup(create_server_directory("second"), backup, replace=True)


def test_database_url_is_refused_for_duckdb_directory(trained_deployment, postgres):
    environment = os.environ | {DATABASE_URL_VARIABLE: postgres.build_url("absent")}
    result = trained_deployment.run("user", "list", check=False, env=environment)
    assert result.returncode == 1
    assert "holds a DuckDB database" in " ".join(result.stderr.split())


def test_wrong_database_url_gives_one_message_without_password(empty_deployment, postgres):
    url = postgres.build_url("absent", "keyatlas:hunter2")
    environment = os.environ | {DATABASE_URL_VARIABLE: url}
    result = empty_deployment.run("user", "list", check=False, env=environment)
    assert result.returncode == 1
    assert " ".join(result.stderr.split()).count('database "absent" does not exist') == 1
    assert "hunter2" not in result.stderr
