import csv

import pytest
from typer.testing import CliRunner

from keyatlas.cli.main import app
from keyatlas.core.errors import KeyatlasError
from keyatlas.features.configuration.service.settings import read_configuration
from keyatlas.features.enrolment.service.roster import list_people, read_person
from tests.support.typists import ENROLLED, write_attempts


@pytest.fixture
def keyatlas(empty_deployment):
    """A function that runs a command in this process, and returns its standard output."""

    def run(*arguments):
        command_line = ["--home", str(empty_deployment.path), *map(str, arguments)]
        result = CliRunner().invoke(app, command_line, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def test_invite_before_init_suggests_init(keyatlas):
    with pytest.raises(KeyatlasError, match="keyatlas init"):
        keyatlas("user", "invite", "early")


def test_init_with_invalid_option_changes_nothing(keyatlas, empty_deployment):
    with pytest.raises(KeyatlasError, match="public_url"):
        keyatlas("init", "--password", "not kept", "--public-url", "nowhere")
    assert empty_deployment.call(read_configuration).password is None


def test_init_changes_only_given_options(keyatlas, empty_deployment):
    keyatlas("init", "--password", "Cafe\u0301 noir", "--no-return", "--repetitions", 100)
    keyatlas("init", "--public-url", "https://keyatlas.example.org")
    configuration = empty_deployment.call(read_configuration)
    assert (configuration.password.text, configuration.key_count) == ("Caf\u00e9 noir", 9)
    assert configuration.settings.repetitions == 100
    assert keyatlas("user", "invite", "first").startswith("https://keyatlas.example.org/enrol#")


@pytest.fixture
def invite_list(keyatlas, tmp_path):
    """A function that invites the users in a CSV text, and returns those who got a link."""

    def run(text, *options):
        (tmp_path / "list.csv").write_text(text)
        output = keyatlas("user", "invite", "--csv", tmp_path / "list.csv", *options)
        return [row["user"] for row in csv.DictReader(output.splitlines())]

    keyatlas("init")
    return run


def test_invite_csv_is_atomic(invite_list, empty_deployment):
    with pytest.raises(KeyatlasError, match="already stands for 'one'"):
        invite_list("user,alias\none,shared\ntwo,SHARED\n")
    assert empty_deployment.call(list_people) == []


def test_invite_csv_keeps_existing_links_unless_new_links(invite_list):
    assert invite_list("one\n=two\nONE\n") == ["one", "'=two"]
    assert invite_list("one\nthree\n") == ["three"]
    assert invite_list("one\nthree\n", "--new-links") == ["one", "three"]


@pytest.fixture
def user_name(keyatlas, tmp_path):
    """The name of an imported user with 60 repetitions in two sittings."""
    keyatlas("import", write_attempts(tmp_path / "timings.csv", ENROLLED[:1], count=60))
    return ENROLLED[0].name


def test_init_rejects_new_password_after_import(keyatlas, user_name):
    with pytest.raises(KeyatlasError, match="enrol again"):
        keyatlas("init", "--password", "another one")


def test_top_up_by_alias_needs_new_confirmation(keyatlas, user_name):
    keyatlas("user", "alias", user_name, "CORP\\Sim")
    keyatlas("user", "top-up", "corp\\sim")
    assert "to confirm" in keyatlas("user", "list")
    keyatlas("user", "confirm", user_name)
    assert "to confirm" not in keyatlas("user", "show", user_name)


def test_suspend_lasts_until_resume(keyatlas, user_name):
    keyatlas("user", "suspend", user_name)
    assert "suspended" in keyatlas("user", "list")
    keyatlas("user", "resume", user_name)
    assert "suspended" not in keyatlas("user", "list")


def test_reset_requires_yes(keyatlas, user_name):
    with pytest.raises(KeyatlasError, match="--yes"):
        keyatlas("user", "reset", user_name)


def test_reset_sitting_discards_only_that_sitting(keyatlas, user_name):
    keyatlas("user", "reset", user_name, "--sitting", 2, "--yes")
    assert "50/400" in keyatlas("user", "list")


def test_exempt_erases_repetitions_and_keeps_aliases(keyatlas, empty_deployment, user_name):
    keyatlas("user", "alias", user_name, "CORP\\Sim")
    keyatlas("user", "exempt", user_name, "--yes")
    person = empty_deployment.call(read_person, user_name)
    assert (person.stage, person.done, person.aliases) == ("exempt", 0, ("CORP\\Sim",))


def test_check_reports_no_logins(keyatlas, user_name):
    assert "No login has arrived" in keyatlas("user", "check")


@pytest.fixture
def staff_list(keyatlas, tmp_path):
    keyatlas("init")
    path = tmp_path / "staff.csv"
    path.write_text("Pilot group, spring\n\nuser,alias\none,one@example.org\ntwo,\n")
    return path


def test_invite_out_writes_links(keyatlas, staff_list, tmp_path):
    output = keyatlas("user", "invite", "--csv", staff_list, "--out", tmp_path / "links.csv")

    rows = list(csv.DictReader((tmp_path / "links.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["user"], "/enrol#" in row["link"]) for row in rows] == [
        ("one", True),
        ("two", True),
    ]
    assert "/enrol#" not in output


def test_invite_out_refuses_to_overwrite(keyatlas, empty_deployment, staff_list, tmp_path):
    output_path = tmp_path / "links.csv"
    output_path.write_text("earlier links")

    with pytest.raises(KeyatlasError, match=r"links\.csv exists"):
        keyatlas("user", "invite", "--csv", staff_list, "--out", output_path)

    assert output_path.read_text() == "earlier links"
    assert empty_deployment.call(list_people) == []


def test_invite_out_leaves_no_file_without_new_links(keyatlas, staff_list, tmp_path):
    keyatlas("user", "invite", "--csv", staff_list)
    output = keyatlas("user", "invite", "--csv", staff_list, "--out", tmp_path / "links.csv")
    assert output == "No new links.\n"
    assert not (tmp_path / "links.csv").exists()


def test_invite_preview_invites_nobody(keyatlas, empty_deployment, staff_list):
    output = keyatlas("user", "invite", "--csv", staff_list, "--preview")
    assert output.split() == ["User", "Aliases", "one", "one@example.org", "two"]
    assert empty_deployment.call(list_people) == []
