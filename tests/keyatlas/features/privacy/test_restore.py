import itertools
import json
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import duckdb
import pytest

from keyatlas.application import open_application
from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.permissions import CLI_ACTOR, Role
from keyatlas.features.audit.service.verification import export_head, verify_trail
from keyatlas.features.auth import sign_in
from keyatlas.features.auth.credentials import authenticate_bearer, authenticate_cookie
from keyatlas.features.auth.service.accounts import create_account, remove_account
from keyatlas.features.auth.service.tokens import create_token, list_tokens, revoke_token
from keyatlas.features.enrolment.invitee_list import Invitee
from keyatlas.features.enrolment.service.invitations import invite_users, reissue_link, revoke_link
from keyatlas.features.enrolment.service.users import reset_enrolment
from keyatlas.features.feeds.service.feeds import add_feed
from keyatlas.features.feeds.sinks.base import SinkKind
from keyatlas.features.privacy.restore import restore_backup
from keyatlas.features.privacy.service.erasure import (
    erase_all_but_name,
    erase_user,
    preview_erasure,
    set_legal_hold,
)
from keyatlas.features.training.service.models import list_models
from keyatlas.features.verification.decision_replayer import SCORE_TOLERANCE
from keyatlas.features.verification.service.logins import list_logins
from keyatlas.features.verification.service.rederivation import rederive_all
from tests.support.backups import create_backup
from tests.support.deployment import ACCOUNT_PASSWORD, wait_until
from tests.support.enrolment import Enrollee
from tests.support.logins import send_login_body
from tests.support.records import (
    edit_database,
    find_files_containing,
    patch_training_in_process,
    send_traffic,
)
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body

ATTEMPTS_PATH = "/api/v1/attempts"


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup.zip"


@pytest.mark.slow
def test_backup_under_load_restores_with_same_scores(trained_deployment, empty_deployment, backup):
    with open_application(trained_deployment.data_directory) as context:
        send_traffic(context)
    stop_event, responses = threading.Event(), []

    def send_until_stopped(api):
        for repetition in itertools.takewhile(
            lambda _: not stop_event.wait(0.02), itertools.count()
        ):
            responses.append(
                api.post(ATTEMPTS_PATH, json=build_login_body(ENROLLED[4], repetition))
            )

    probe = build_login_body(ENROLLED[0], 50)
    with trained_deployment.serve() as server, ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send_until_stopped, server.api("agent"))
        try:
            wait_until(lambda: len(responses) > 3)
            response_count_before, head = len(responses), trained_deployment.call(export_head)
            trained_deployment.run("backup", backup)
        finally:
            stop_event.set()
        sending.result()
        live = server.api("analyst").post(ATTEMPTS_PATH, json=probe).json()
        with pytest.raises(ConflictError, match="already running"):
            restore_backup(trained_deployment.data_directory, backup, replace=True)
    assert len(responses) > response_count_before and all(
        response.is_success for response in responses
    )
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600

    empty_deployment.run("restore", backup)
    with open_application(empty_deployment.data_directory) as context:
        assert verify_trail(context, CLI_ACTOR, head).problems == ()
        assert rederive_all(context, CLI_ACTOR).is_valid
        kept = list_logins(context, CLI_ACTOR, user=ENROLLED[4].name, limit=1000).items
        restored = send_login_body(context, probe)
    assert len(kept) >= response_count_before
    assert restored.verdict == live["verdict"]
    assert restored.score == pytest.approx(live["score"], abs=SCORE_TOLERANCE)


def test_restore_refuses_existing_database_without_replace(trained_deployment, backup):
    trained_deployment.call(create_backup, backup)
    with pytest.raises(ConflictError, match="--replace"):
        restore_backup(trained_deployment.data_directory, backup)


@pytest.mark.slow
def test_restore_reapplies_erasure_and_replaces_model(trained_deployment, backup, monkeypatch):
    patch_training_in_process(monkeypatch)
    name = ENROLLED[0].name
    trained_deployment.call(create_backup, backup)
    trained_deployment.call(erase_user, name)
    assert (
        restore_backup(
            trained_deployment.data_directory, backup, replace=True
        ).reapplied_erasure_count
        == 1
    )
    assert find_files_containing(trained_deployment.path, name) == []
    assert [model.state for model in trained_deployment.call(list_models)] == ["current", "deleted"]
    assert trained_deployment.call(verify_trail).problems == ()


@pytest.mark.parametrize("origin_state", ["in place", "moved and named", "lost"])
def test_restore_reads_ledger_of_original_data_directory(
    trained_deployment, empty_deployment, backup, tmp_path, origin_state
):
    with open_application(trained_deployment.data_directory) as context:
        Enrollee(context, "qzxnewcomer", IMPOSTORS[0]).type_until(1)
        create_backup(context, CLI_ACTOR, backup)
        erase_user(context, CLI_ACTOR, "qzxnewcomer")
    if origin_state != "in place":
        shutil.move(trained_deployment.path, tmp_path / "moved")
    other_directories = (
        [DataDirectory(tmp_path / "moved")] if origin_state == "moved and named" else []
    )
    restored = restore_backup(
        empty_deployment.data_directory, backup, erasures_from=other_directories
    )
    assert restored.has_later_ledger == (origin_state != "lost")
    assert bool(find_files_containing(empty_deployment.path, "qzxnewcomer")) == (
        origin_state == "lost"
    )


def test_restore_reapplies_revocations_and_ends_sign_ins(
    trained_deployment, empty_deployment, backup
):
    with open_application(trained_deployment.data_directory) as context:
        revoked, kept = (create_token(context, CLI_ACTOR, Role.ADMIN) for _ in range(2))
        create_account(context, CLI_ACTOR, "leaver", Role.ADMIN)
        code = create_account(context, CLI_ACTOR, "stayer", Role.ADMIN).partition("=")[2]
        cookie = sign_in.consume_link(context, code, "", ACCOUNT_PASSWORD, "192.0.2.1")
        create_backup(context, CLI_ACTOR, backup)
        revoke_token(context, CLI_ACTOR, list_tokens(context, CLI_ACTOR)[0].id)
        remove_account(context, CLI_ACTOR, "leaver")
    restore_backup(empty_deployment.data_directory, backup)
    with open_application(empty_deployment.data_directory) as context:
        config = context.config
        assert verify_trail(context, CLI_ACTOR).problems == ()
    assert authenticate_bearer(config, kept) and config.find_account("stayer")
    assert not (authenticate_bearer(config, revoked) or config.find_account("leaver"))
    assert not authenticate_cookie(config, cookie)


def test_restore_pauses_feeds(trained_deployment, empty_deployment, backup, tmp_path):
    trained_deployment.call(add_feed, SinkKind.FILE, str(tmp_path / "events.jsonl"))
    trained_deployment.call(create_backup, backup)
    assert restore_backup(empty_deployment.data_directory, backup).paused_feed_count == 1


@pytest.mark.parametrize("damage", ["cut short", "no zip", "no database"])
def test_restore_rejects_damaged_backup(trained_deployment, backup, damage):
    trained_deployment.call(create_backup, backup)
    head = trained_deployment.call(export_head)
    backup.write_bytes(backup.read_bytes()[:-100] if damage == "cut short" else b"text")
    if damage == "no database":
        with ZipFile(backup, "w") as archive:
            archive.writestr("../outside", "text")
    with pytest.raises(InvalidInputError, match="not a keyatlas backup"):
        restore_backup(trained_deployment.data_directory, backup, replace=True)
    assert trained_deployment.call(export_head) == head


@pytest.fixture
def tampered_backup(trained_deployment, backup):
    edit_database(
        trained_deployment.data_directory, "UPDATE attempts SET sitting = 9 WHERE seq = 1"
    )
    trained_deployment.call(create_backup, backup)
    return backup


def test_restore_rejects_unverified_backup(empty_deployment, tampered_backup):
    with pytest.raises(InvalidInputError, match="does not verify"):
        restore_backup(empty_deployment.data_directory, tampered_backup)
    assert not empty_deployment.data_directory.database.exists()


def test_restore_accepts_unverified_backup_on_request(empty_deployment, tampered_backup):
    assert restore_backup(
        empty_deployment.data_directory, tampered_backup, despite_problems=True
    ).user_count == len(ENROLLED)
    assert not empty_deployment.call(verify_trail).intact


def test_write_backup_refuses_existing_file(context, backup):
    backup.write_text("existing content")
    with pytest.raises(ConflictError, match="exists already"):
        create_backup(context, CLI_ACTOR, backup)
    assert backup.read_text() == "existing content"


def test_write_backup_refuses_target_in_data_directory(context):
    with pytest.raises(ConflictError, match="inside the data directory"):
        create_backup(context, CLI_ACTOR, context.data_directory.path / "backup.zip")


@pytest.mark.parametrize("content", ["junk", "another database", "truncated database"])
@pytest.mark.duckdb_only
def test_restore_keeps_data_directory_if_backup_does_not_open(
    trained_deployment, backup, tmp_path, content
):
    database_file = tmp_path / "other.duckdb"
    if content == "another database":
        duckdb.connect(database_file).close()
    else:
        original = trained_deployment.data_directory.database.read_bytes()
        database_file.write_bytes(b"junk" if content == "junk" else original[: len(original) // 2])
    with ZipFile(backup, "w") as archive:
        archive.comment = json.dumps({"home": str(tmp_path / "lost")}).encode()
        archive.write(database_file, trained_deployment.data_directory.database.name)
        archive.writestr(trained_deployment.data_directory.erasure_ledger.name, "0" * 32)
    head = trained_deployment.call(export_head)

    with pytest.raises(InvalidInputError, match=r"could not be opened|not a keyatlas backup"):
        restore_backup(
            trained_deployment.data_directory, backup, replace=True, despite_problems=True
        )

    assert trained_deployment.call(verify_trail, head).problems == ()
    assert not trained_deployment.data_directory.erasure_ledger.exists()


@pytest.mark.parametrize("revoke", [revoke_link, reissue_link, reset_enrolment])
def test_restore_revokes_invitation_link_again(
    trained_deployment, empty_deployment, backup, revoke
):
    with open_application(trained_deployment.data_directory) as context:
        Enrollee(context, "newcomer", IMPOSTORS[0])
        invitations = invite_users(context, CLI_ACTOR, [Invitee("revoked"), Invitee("kept")])
        create_backup(context, CLI_ACTOR, backup)
        revoke(context, CLI_ACTOR, "revoked")

    restore_backup(empty_deployment.data_directory, backup)

    with open_application(empty_deployment.data_directory) as context:
        actors = [
            authenticate_bearer(context.config, each.path.split("#")[1]) for each in invitations
        ]
        assert [actor is not None for actor in actors] == [False, True]
        assert verify_trail(context, CLI_ACTOR).problems == ()


@pytest.mark.parametrize("states", [[False, True], [True, False], [True, False, True]])
def test_restore_applies_latest_legal_hold(trained_deployment, empty_deployment, backup, states):
    name = ENROLLED[0].name
    with open_application(trained_deployment.data_directory) as context:
        set_legal_hold(context, CLI_ACTOR, name, held=states[0])
        create_backup(context, CLI_ACTOR, backup)
        for held in states[1:]:
            set_legal_hold(context, CLI_ACTOR, name, held=held)

    restore_backup(empty_deployment.data_directory, backup)

    assert empty_deployment.call(preview_erasure, name).legal_hold == states[-1]


def test_restore_applies_hold_placed_before_ledger_listed_holds(
    trained_deployment, empty_deployment, backup
):
    trained_deployment.call(create_backup, backup)
    trained_deployment.call(set_legal_hold, ENROLLED[0].name)
    trained_deployment.data_directory.erasure_ledger.unlink()
    trained_deployment.call(export_head)

    restore_backup(empty_deployment.data_directory, backup)

    assert empty_deployment.call(preview_erasure, ENROLLED[0].name).legal_hold


def test_restore_applies_hold_placed_after_withdrawal(trained_deployment, empty_deployment, backup):
    with open_application(trained_deployment.data_directory) as context:
        Enrollee(context, "newcomer", IMPOSTORS[0]).type_until(1)
        create_backup(context, CLI_ACTOR, backup)
        with context.begin_unit_of_work(CLI_ACTOR) as unit_of_work:
            erase_all_but_name(context, unit_of_work, context.config.get_user("newcomer"))
        set_legal_hold(context, CLI_ACTOR, "newcomer")

    restore_backup(empty_deployment.data_directory, backup)

    preview = empty_deployment.call(preview_erasure, "newcomer")
    assert (preview.legal_hold, preview.record_counts.enrolment_attempts) == (True, 0)


def test_restore_redacts_only_the_selected_mentions(trained_deployment, empty_deployment, backup):
    with open_application(trained_deployment.data_directory) as context:
        Enrollee(context, "ann", IMPOSTORS[0])
        send_login_body(
            context, build_login_body(ENROLLED[0], device="ann.lee-laptop", application="ann's app")
        )
        create_backup(context, CLI_ACTOR, backup)
        mentions = preview_erasure(context, CLI_ACTOR, "ann").mentions
        selected = [mention.id for mention in mentions if mention.text == "ann's app"]
        user_id = erase_user(context, CLI_ACTOR, "ann", redact=selected)

    restore_backup(empty_deployment.data_directory, backup)

    [login] = empty_deployment.call(list_logins).items
    assert (login.device, login.application) == ("ann.lee-laptop", f"(erased {user_id[:6]})'s app")
