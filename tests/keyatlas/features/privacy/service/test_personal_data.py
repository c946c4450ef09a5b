import io
import json
from zipfile import ZipFile

import pytest

from keyatlas.application import open_application
from keyatlas.core.errors import RateLimitError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service.trail import annotate_login, search_trail
from keyatlas.features.auth.credentials import authenticate_bearer
from keyatlas.features.enrolment.service.invitations import reissue_link
from keyatlas.features.privacy.service.consent import exempt_user
from keyatlas.features.privacy.service.erasure import set_legal_hold
from keyatlas.features.privacy.service.personal_data import (
    MAX_OWN_EXPORTS_PER_WINDOW,
    export_own_data,
    export_personal_data,
    release_personal_data,
)
from keyatlas.features.review.service.reviews import review_sessions
from tests.support.enrolment import parse_link_secret
from tests.support.logins import send_login_body
from tests.support.records import send_traffic, set_clock_offset
from tests.support.typists import ENROLLED, REPETITIONS, build_login_body

USER = ENROLLED[0]


def read_archive(archive_bytes):
    with ZipFile(io.BytesIO(archive_bytes)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def read_data_json(archive_bytes):
    return json.loads(read_archive(archive_bytes)["data.json"])


@pytest.fixture
def download(context):
    """A function that exports the user's data with their invitation link."""
    secret = parse_link_secret(reissue_link(context, CLI_ACTOR, USER.name).path)
    return lambda: export_own_data(context, authenticate_bearer(context.config, secret))


@pytest.mark.slow
def test_export_command_writes_only_data_of_user(trained_deployment, tmp_path):
    with open_application(trained_deployment.data_directory) as context:
        own_logins = [login for login in send_traffic(context) if login.user == USER.name]
        review_sessions(context, CLI_ACTOR, [own_logins[-1].seq], "impostor", note="Not them.")
    trained_deployment.run("user", "export", USER.name, "--out", tmp_path / "theirs.zip")
    files = read_archive((tmp_path / "theirs.zip").read_bytes())
    data = json.loads(files["data.json"])
    enrolled = USER.generate_attempts(0, REPETITIONS).tolist()
    assert [each["keys_ms"] for each in data["enrolment"]] == enrolled
    assert [(e["keys"], e["score"]) for e in data["logins"]] == [
        (e.keys, e.score) for e in own_logins
    ]
    assert data["reviews"]["reviews"] and "Not them." in files["data.json"]
    assert not any(other.name in text for other in ENROLLED[1:] for text in files.values())
    assert trained_deployment.call(search_trail, kinds=("export",))[0].subject == USER.name


@pytest.mark.slow
def test_exported_enrolment_imports_unchanged(trained_deployment, empty_deployment, tmp_path):
    files = read_archive(trained_deployment.call(export_personal_data, USER.name))
    data = json.loads(files["data.json"])
    (tmp_path / "enrolment.csv").write_text(files["enrolment-password-1.csv"])
    empty_deployment.run("import", tmp_path / "enrolment.csv")
    imported = read_data_json(empty_deployment.call(export_personal_data, USER.name))["enrolment"]
    assert [(each["keys_ms"], each["sitting"]) for each in imported] == [
        (each["keys_ms"], each["sitting"]) for each in data["enrolment"]
    ]


def test_export_own_data_omits_timings_scores_and_investigation(context, download):
    login = send_login_body(context, build_login_body(USER, source="192.0.2.9"))
    annotate_login(context, CLI_ACTOR, login.seq, "Watch this one.")
    set_legal_hold(context, CLI_ACTOR, USER.name)
    files = read_archive(download())
    data = json.loads(files["data.json"])
    assert set(files) == {"README.txt", "data.json"}
    assert (len(data["enrolment"]), data["logins"][0]["source"]) == (REPETITIONS, "192.0.2.9")
    for secret in ("keys", "score", '"x"', "hold", "Watch", str(login.keys[3][0])):
        assert secret not in files["data.json"]


def test_release_personal_data_covers_only_earlier_logins(context, download):
    before = send_login_body(context, build_login_body(USER))
    release_personal_data(context, CLI_ACTOR, USER.name)
    send_login_body(context, build_login_body(USER, 1))
    archive_bytes = download()
    assert "enrolment-password-1.csv" in read_archive(archive_bytes)
    assert [login.get("score") for login in read_data_json(archive_bytes)["logins"]] == [
        before.score,
        None,
    ]


def test_release_personal_data_expires(context, download, monkeypatch):
    release_personal_data(context, CLI_ACTOR, USER.name)
    set_clock_offset(monkeypatch, days=3, minutes=1)
    assert "keys" not in read_archive(download())["data.json"]


def test_export_own_data_is_audited_and_rate_limited(context, download):
    for _ in range(MAX_OWN_EXPORTS_PER_WINDOW):
        download()
    with pytest.raises(RateLimitError, match="downloads"):
        download()
    records = search_trail(context, CLI_ACTOR, kinds=("export",), by=USER.name)
    assert len(records) == MAX_OWN_EXPORTS_PER_WINDOW


def test_export_own_data_omits_staff_exports(context, download):
    export_personal_data(context, CLI_ACTOR, USER.name)
    download()
    history = read_data_json(download())["history"]
    assert [each["details"] for each in history if each["kind"] == "export"] == [
        {"what": "own data"}
    ]


def test_export_own_data_hides_legal_hold_after_withdrawal(context, download):
    send_login_body(context, build_login_body(USER))
    set_legal_hold(context, CLI_ACTOR, USER.name)
    exempt_user(context, CLI_ACTOR, USER.name)
    send_login_body(context, build_login_body(USER, 1))
    data = read_data_json(download())
    assert data["enrolment"] == data["profile_log"] == []
    assert [login["reasons"] for login in data["logins"]] == [["exempt"]]
    assert [each["kind"] for each in data["history"]] == ["consent"]
