"""The database file is edited directly, and `audit verify` has to notice."""

import hashlib
import json
import shutil
from datetime import UTC, timedelta

import pytest

from keyatlas.application import open_application
from keyatlas.core import snapshot_read
from keyatlas.core.errors import InvalidInputError
from keyatlas.core.permissions import CLI_ACTOR, Role
from keyatlas.features.audit.service.trail import annotate_login, search_trail
from keyatlas.features.audit.service.verification import export_head, verify_trail
from keyatlas.features.auth import sign_in
from keyatlas.features.auth.service.accounts import create_account
from keyatlas.features.auth.service.tokens import create_token, list_tokens, revoke_token
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.privacy.service.erasure import erase_user, set_legal_hold
from keyatlas.features.privacy.service.personal_data import export_personal_data
from keyatlas.features.review.service.reviews import review_sessions
from keyatlas.features.review.service.snoozes import snooze_user
from keyatlas.features.verification.service.profiles import freeze_profile
from tests.support.deployment import ACCOUNT_PASSWORD, Deployment
from tests.support.enrolment import Enrollee
from tests.support.logins import send_login_body
from tests.support.records import edit_database, send_traffic
from tests.support.typists import ENROLLED, IMPOSTORS, build_typical_body

HELD = ENROLLED[0].name
FLAGGED = "(SELECT min(seq) FROM decisions WHERE verdict = 'flagged')"
DECISION_RECORD = "(SELECT min(seq) FROM audit WHERE kind = 'decision')"
TRUNCATE_CHAIN = "; ".join(
    f"DELETE FROM {table} WHERE seq = (SELECT max(seq) FROM {table})"
    for table in ("audit", "attempts", "decisions")
)

TAMPERINGS = {
    "record content": (
        """UPDATE audit SET content = replace(content, 'flagged', 'accepted')""",
        "The content of record",
    ),
    "record actor": (f"UPDATE audit SET actor_id = 'x' WHERE seq = {DECISION_RECORD}", "edited"),
    "record time": (
        f"UPDATE audit SET recorded_at = recorded_at + to_seconds(1) WHERE seq = {DECISION_RECORD}",
        "edited",
    ),
    "record content with its digest": (
        """UPDATE audit SET content = '[', salt = '', digest = unhex(sha256('['))
            WHERE kind = 'annotation'""",
        "edited or moved",
    ),
    "record removed": ("DELETE FROM audit WHERE kind = 'annotation'", "was removed"),
    "first record removed": ("DELETE FROM audit WHERE seq = 1", "Record 1 was removed"),
    "record emptied": (
        "UPDATE audit SET content = NULL, salt = NULL WHERE kind = 'annotation'",
        "by no erasure or expiry",
    ),
    "records swapped": (
        """UPDATE audit SET seq = 0 WHERE seq = 5; UPDATE audit SET seq = 5 WHERE seq = 6;
            UPDATE audit SET seq = 6 WHERE seq = 0""",
        "edited or moved",
    ),
    "login timings": (
        f"""UPDATE attempts SET timings = timings[:8] || 'A'::BLOB || timings[10:]
            WHERE seq = {FLAGGED}""",
        "vouches for, was edited",
    ),
    "login source": (f"UPDATE attempts SET source = 'x' WHERE seq = {FLAGGED}", "was edited"),
    "enrolment attempt": ("UPDATE attempts SET sitting = 9 WHERE seq = 7", "Some attempt"),
    "attempt removed": (f"DELETE FROM attempts WHERE seq = {FLAGGED}", "was removed"),
    "verdict": (f"UPDATE decisions SET verdict = 'accepted' WHERE seq = {FLAGGED}", "Decision"),
    "score": (f"UPDATE decisions SET score = score - 1e-9 WHERE seq = {FLAGGED}", "Decision"),
    "decision added": (
        "INSERT INTO decisions SELECT * REPLACE (99999 AS seq) FROM decisions LIMIT 1",
        "No record vouches for decision 99999",
    ),
    "profile log": ("UPDATE profile_log SET action = 'retract' WHERE seq = 3", "profile log"),
    "review": ("UPDATE reviews SET action = 'genuine'", "Review"),
    "snooze": ("UPDATE snoozes SET ends_at = ends_at + INTERVAL '9 days'", "Snooze"),
    "thresholds": ("UPDATE thresholds SET accept = 99 WHERE version = 1", "thresholds version 1"),
    "thresholds removed": ("DELETE FROM thresholds", "thresholds version"),
    "model": ("UPDATE models SET trained_on = trained_on[2:]", "The model"),
    "setting": ("UPDATE settings SET value_json = '1' WHERE name = 'retention_days'", "retention"),
    "setting added": ("INSERT INTO settings VALUES ('adapt_profiles', 'false')", "was added"),
    "fixed password": ("UPDATE passwords SET text = 'abcdefghij'", "password version 1"),
    "legal hold": ("UPDATE users SET legal_hold = false", "The user"),
    "name": (f"UPDATE names SET name = 'somebody else' WHERE name = '{HELD}'", "The name of"),
    "account role": ("UPDATE accounts SET role = 'admin'", "The account"),
    "token unrevoked": ("UPDATE tokens SET revoked_at = NULL", "The token"),
    "token added": (
        "INSERT INTO tokens SELECT * REPLACE ('new' AS id, 'admin' AS role) FROM tokens LIMIT 1",
        "The token new was added",
    ),
}


@pytest.fixture(scope="module")
def original(copy_trained_deployment):
    """A data directory in which something of every kind has happened."""
    deployment = copy_trained_deployment()
    with open_application(deployment.data_directory) as context:
        flagged = send_traffic(context)[-1]
        review_sessions(context, CLI_ACTOR, [flagged.seq], "impostor")
        snooze_user(context, CLI_ACTOR, HELD, timedelta(hours=1))
        annotate_login(context, CLI_ACTOR, flagged.seq, "Looked at.")
        change_settings(context, CLI_ACTOR, {"retention_days": 90, "false_match_rate": 0.02})
        set_legal_hold(context, CLI_ACTOR, HELD)
        code = create_account(context, CLI_ACTOR, "reader", Role.AUDITOR).partition("=")[2]
        sign_in.consume_link(context, code, "", ACCOUNT_PASSWORD, "192.0.2.1")
        create_token(context, CLI_ACTOR, Role.AGENT)
        revoke_token(context, CLI_ACTOR, list_tokens(context, CLI_ACTOR)[0].id)
        Enrollee(context, "newcomer", IMPOSTORS[5]).type_until(1)
        export_personal_data(context, CLI_ACTOR, HELD)
        erase_user(context, CLI_ACTOR, "newcomer")
        send_login_body(context, build_typical_body(ENROLLED[4], may_teach=False))
    return deployment


@pytest.fixture
def copy(original, tmp_path):
    return Deployment(shutil.copytree(original.path, tmp_path / "home"))


@pytest.mark.slow
def test_chain_records_every_kind_of_event_and_verifies(original):
    kinds = {entry.kind for entry in original.call(search_trail, limit=1000)}
    expected = "decision review consent settings model sign_in export erasure token account"
    assert kinds >= set(expected.split())
    assert "intact" in original.run("audit", "verify").stdout


@pytest.mark.parametrize("what", TAMPERINGS)
def test_verify_trail_names_tampering(copy, what):
    statements, expected_problem = TAMPERINGS[what]
    edit_database(copy.data_directory, statements)
    assert expected_problem in "\n".join(copy.call(verify_trail).problems)


@pytest.mark.parametrize(
    "statements",
    [TAMPERINGS["verdict"][0], "DROP TABLE audit", "UPDATE settings SET value_json = '-1'"],
)
@pytest.mark.slow
def test_verify_command_fails_on_tampering(copy, statements):
    edit_database(copy.data_directory, statements)
    assert " NOT " in copy.run_expecting_failure("audit", "verify")


def test_verify_trail_finds_edit_behind_later_legitimate_change(copy):
    edit_database(copy.data_directory, "UPDATE users SET legal_hold = false")
    copy.call(freeze_profile, HELD)
    copy.call(erase_user, HELD)
    [problem] = copy.call(verify_trail).problems
    assert "was changed outside keyatlas" in problem


def test_verify_trail_finds_edited_model_file(copy):
    weights = max(copy.data_directory.models.glob("*/*"), key=lambda path: path.stat().st_size)
    weights.write_bytes(weights.read_bytes()[:-4] + b"edit")
    assert copy.call(verify_trail).problems == ("The files of model 1 were edited or removed.",)


@pytest.mark.slow
def test_truncated_chain_is_detected_only_against_earlier_head(copy):
    head = copy.call(export_head)
    edit_database(copy.data_directory, TRUNCATE_CHAIN)
    assert copy.call(verify_trail).intact
    assert "its end was cut off" in copy.run_expecting_failure("audit", "verify", "--head", head)


def test_truncation_is_detected_after_new_records(copy):
    head = copy.call(export_head)
    edit_database(copy.data_directory, TRUNCATE_CHAIN)
    copy.call(freeze_profile, HELD)
    assert "it was rewritten" in copy.call(verify_trail, head).problems[0]


@pytest.mark.slow
def test_verify_command_calls_a_mistyped_head_unknown(original):
    message = original.run_expecting_failure("audit", "verify", "--head", f"3:{'0' * 64}")

    assert "Head 3 is unknown" in message
    assert "NOT intact" not in message


def test_earlier_head_holds_after_erasure(copy):
    head = copy.call(export_head)
    copy.call(erase_user, ENROLLED[1].name)
    report = copy.call(verify_trail, head)
    assert report.intact and report.emptied > 0 and str(report.head) != head


def test_verify_trail_rejects_malformed_head(original):
    with pytest.raises(InvalidInputError, match="64 hex digits"):
        original.call(verify_trail, "")


@pytest.mark.slow
@pytest.mark.slow
def test_verify_command_fails_without_database(empty_deployment):
    assert "no keyatlas database" in empty_deployment.run_expecting_failure("audit", "verify")


def test_documented_chain_algorithm_gives_same_head(copy):
    link = bytes(32)
    columns = "seq, recorded_at, kind, actor_id, subject_id, content, salt, digest"
    for seq, at, *heading, content, salt, digest in edit_database(
        copy.data_directory, f"SELECT {columns} FROM audit ORDER BY seq"
    ):
        assert content is None or hashlib.sha256(salt + content.encode()).digest() == digest
        text = json.dumps([seq, at.astimezone(UTC).isoformat(), *heading], separators=(",", ":"))
        link = hashlib.sha256(link + digest + text.encode()).digest()
    assert copy.call(export_head) == f"{seq}:{link.hex()}"


def test_verify_trail_on_server_uses_temporary_snapshot(copy, monkeypatch):
    monkeypatch.setattr(snapshot_read, "MAX_IN_PROCESS_ROWS", 0)
    edit_database(copy.data_directory, TAMPERINGS["score"][0])
    stages = []
    with open_application(copy.data_directory, serving=True) as context:
        report = verify_trail(context, CLI_ACTOR, progress=lambda stage, _: stages.append(stage))
        assert not list(copy.data_directory.scratch.iterdir())
    assert "Taking a snapshot" in stages
    assert report.problems[0].startswith("Decision")
