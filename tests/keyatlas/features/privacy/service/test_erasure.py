import itertools
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from capture.agent.client import AgentPassword
from capture.agent.storage import AgentStorage
from keyatlas.application import open_application
from keyatlas.core.client import LocalClient
from keyatlas.core.errors import NotFoundError
from keyatlas.core.permissions import CLI_ACTOR, Role
from keyatlas.features.audit.service.trail import annotate_login, list_login_notes
from keyatlas.features.audit.service.verification import export_head, verify_trail
from keyatlas.features.auth import sign_in
from keyatlas.features.auth.service.accounts import create_account, list_accounts, remove_account
from keyatlas.features.auth.service.tokens import create_token
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.enrolment.service.invitations import add_alias
from keyatlas.features.privacy.service import erasure
from keyatlas.features.privacy.service.consent import exempt_user
from keyatlas.features.privacy.service.erasure import (
    erase_user,
    finish_erasures,
    preview_erasure,
    set_legal_hold,
)
from keyatlas.features.privacy.service.personal_data import export_personal_data
from keyatlas.features.privacy.service.receipts import list_erasure_receipts
from keyatlas.features.review.service.cases import count_cases
from keyatlas.features.review.service.reviews import review_sessions
from keyatlas.features.training.service.models import (
    get_retraining_status,
    list_models,
    roll_back_model,
)
from keyatlas.features.verification.service.devices import record_heartbeat
from keyatlas.features.verification.service.logins import read_login
from keyatlas.features.verification.service.rederivation import rederive_all, rederive_login
from keyatlas.features.visualisation.service.explanation import explain_login
from tests.support.backups import create_backup
from tests.support.deployment import ACCOUNT_PASSWORD, Deployment, wait_until
from tests.support.enrolment import Enrollee
from tests.support.erasure import erase_with_mentions
from tests.support.logins import send_login_body
from tests.support.records import edit_database, find_files_containing, send_traffic
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body, build_typical_body

pytestmark = pytest.mark.slow

ERASED_USER, OTHER_USER = ENROLLED[0], ENROLLED[1]
NAME, ALIAS = ERASED_USER.name, "qzxleaver@example.org"
ATTEMPTS_PATH = "/api/v1/attempts"


def add_unique_jitter(body):
    """Return `body` with timings whose digits occur nowhere else, for a byte search."""
    keys = np.array(body["keys"]) + np.random.default_rng(7).random((len(body["keys"]), 2))
    return {**body, "keys": keys.tolist()}


def create_mentions(context):
    """Store the name in every kind of record, and return another user's login."""
    add_alias(context, CLI_ACTOR, NAME, ALIAS)
    labels = {"device": f"{NAME.upper()}-laptop", "session": f"{NAME}/1", "id": f"by {ALIAS}"}
    other_login = send_login_body(
        context, build_typical_body(ERASED_USER, 9, user=OTHER_USER.name, **labels)
    )
    send_login_body(
        context, build_login_body(IMPOSTORS[0], user="unknown", application=f"{NAME}'s mail")
    )
    review_sessions(context, CLI_ACTOR, [other_login.seq], "impostor", note=f"Surely {NAME}.")
    annotate_login(context, CLI_ACTOR, other_login.seq, f'Ask "{ALIAS}" on Monday.')
    Enrollee(context, "borrower", IMPOSTORS[1]).type_until(2, device=f"{NAME} desk")
    record_heartbeat(context, CLI_ACTOR, f"{NAME}-desk", 60)
    create_token(context, CLI_ACTOR, Role.AGENT, f"for {NAME}")
    change_settings(context, CLI_ACTOR, {"privacy_contact": ALIAS})
    code = create_account(context, CLI_ACTOR, NAME, Role.ANALYST).partition("=")[2]
    sign_in.consume_link(context, code, "", ACCOUNT_PASSWORD, "192.0.2.77")
    agent, password = (
        AgentStorage(context.data_directory.path, "http://example.org"),
        AgentPassword("abcdef", True),
    )
    agent.open_login_spool().add(add_unique_jitter(build_login_body(ERASED_USER)), password)
    agent.open_login_spool().add(build_login_body(OTHER_USER), password)
    agent.open_enrolment_spool(NAME).add(add_unique_jitter(build_login_body(ERASED_USER)), password)
    return other_login


def list_routes_containing_name(api):
    """Return the parameterless GET routes that show the name. This also fills their caches."""
    paths = api.get("/api/openapi.json").json()["paths"]
    static_paths = [path for path, methods in paths.items() if "get" in methods and "{" not in path]
    return [path for path in static_paths if NAME in api.get(path).text.lower()]


@pytest.fixture(scope="module")
def completed_erasure(copy_trained_deployment, tmp_path_factory):
    """An erasure that finished after its server was killed while retraining."""
    deployment, observed = copy_trained_deployment(), SimpleNamespace()
    with open_application(deployment.data_directory) as context:
        observed.other_logins = [each for each in send_traffic(context) if each.user != NAME]
        observed.mentioning_login = create_mentions(context)
        observed.explained = explain_login(context, CLI_ACTOR, observed.other_logins[-1].seq)
        export_personal_data(context, CLI_ACTOR, NAME)
        create_backup(context, CLI_ACTOR, tmp_path_factory.mktemp("backups") / "before.zip")
        observed.head = export_head(context, CLI_ACTOR)
        observed.old_model = deployment.data_directory.models / context.config.model.id
    own_login = add_unique_jitter(build_login_body(ERASED_USER))
    times_ms = np.ravel(own_login["keys"]).tolist()

    def find_personal_data():
        return find_files_containing(deployment.path, NAME, ALIAS, "192.0.2.77", times_ms=times_ms)

    with deployment.serve() as server:
        api = server.api("analyst")
        api.post(ATTEMPTS_PATH, json=own_login).raise_for_status()
        observed.files_before = find_personal_data()
        observed.timings_before = find_files_containing(deployment.path, times_ms=times_ms)
        observed.routes_before = list_routes_containing_name(api)
        deployment.call(remove_account, NAME)
        erase_with_mentions(deployment.call, ALIAS)
        observed.routes_after = list_routes_containing_name(api)
        observed.immediate_responses = [
            api.get(f"{ATTEMPTS_PATH}/{own_login['id']}"),
            api.post(ATTEMPTS_PATH, json=own_login),
        ]
        wait_until(lambda: deployment.call(get_retraining_status).stage)
        server.kill()
    [observed.interrupted_receipt] = deployment.call(list_erasure_receipts)
    with deployment.serve() as server:
        api, observed.concurrent_verdicts, repetitions = (
            server.api("analyst"),
            [],
            itertools.count(),
        )

        def is_finished():
            if len(observed.concurrent_verdicts) < 8:
                body = build_login_body(ENROLLED[4], next(repetitions))
                observed.concurrent_verdicts.append(
                    api.post(ATTEMPTS_PATH, json=body).json()["verdict"]
                )
            return not deployment.call(erasure.get_erasure_progress).stage

        wait_until(is_finished, timeout_s=600)
        observed.files_after = find_personal_data()
    return deployment, observed


def test_erase_user_deletes_rows_immediately(completed_erasure):
    _, observed = completed_erasure
    assert observed.immediate_responses[0].status_code == 404
    assert observed.immediate_responses[1].json()["reasons"] == ["unknown_user"]


def test_erasure_does_not_interrupt_scoring(completed_erasure):
    _, observed = completed_erasure
    assert observed.concurrent_verdicts and "unscored" not in observed.concurrent_verdicts


def test_erase_user_removes_name_from_all_routes(completed_erasure):
    _, observed = completed_erasure
    assert len(observed.routes_before) > 3
    assert observed.routes_after == []


def test_finish_erasures_replaces_model_after_crash(completed_erasure):
    deployment, observed = completed_erasure
    assert observed.interrupted_receipt.finished_at is None
    models = [(each.number, each.state, each.people) for each in deployment.call(list_models)]
    assert models == [(2, "current", len(ENROLLED) - 1), (1, "deleted", len(ENROLLED))]
    assert not observed.old_model.exists()
    with pytest.raises(NotFoundError, match=r"(?i)model"):
        deployment.call(roll_back_model, 1)


@pytest.mark.duckdb_only
def test_erasure_removes_name_and_timings_from_all_files(completed_erasure):
    deployment, observed = completed_erasure
    assert "keyatlas.duckdb" in observed.files_before
    assert "keyatlas.duckdb.wal" in observed.timings_before
    assert sum(path.startswith("agent") for path in observed.timings_before) == 2
    assert observed.files_after == []
    assert len(find_files_containing(deployment.path / "agent", OTHER_USER.name)) == 1


def test_erasure_removes_name_from_decompressed_rows(completed_erasure, tmp_path):
    deployment, observed = completed_erasure
    edit_database(deployment.data_directory, f"EXPORT DATABASE '{tmp_path}'")
    assert find_files_containing(tmp_path, OTHER_USER.name)
    assert find_files_containing(tmp_path, NAME, ALIAS) == []
    # The random id stays only where the erasure itself is on record.
    files_with_id = find_files_containing(tmp_path, observed.interrupted_receipt.user_id)
    assert files_with_id == ["audit.csv", "erasures.csv", "models.csv"]


def test_erasure_preserves_hash_chain(completed_erasure):
    deployment, observed = completed_erasure
    assert deployment.call(verify_trail, observed.head).problems == ()


def test_erasure_attests_decisions_of_other_users(completed_erasure):
    deployment, observed = completed_erasure
    with open_application(deployment.data_directory) as context:
        for login in observed.other_logins:
            check = rederive_login(context, CLI_ACTOR, login.seq)
            assert check.login == login
            assert check.is_valid and check.attested_in
        report = rederive_all(context, CLI_ACTOR)
        explained = explain_login(context, CLI_ACTOR, observed.other_logins[-1].seq)
    assert report.is_valid and report.attested > len(observed.other_logins)
    assert (explained.sentence, explained.reasons) == (
        observed.explained.sentence,
        observed.explained.reasons,
    )


def test_redaction_replaces_only_name(completed_erasure):
    deployment, observed = completed_erasure
    placeholder = f"(erased {observed.interrupted_receipt.user_id[:6]})"
    login = deployment.call(read_login, observed.mentioning_login.seq)
    assert (login.device, login.keys) == (f"{placeholder}-laptop", observed.mentioning_login.keys)
    notes = [note.details["note"] for note in deployment.call(list_login_notes, login.seq)]
    assert notes == [f"Surely {placeholder}.", f'Ask "{placeholder}" on Monday.']
    assert deployment.call(list_accounts) == []
    assert sum(deployment.call(count_cases).values()) > 0


def test_verify_trail_detects_edit_of_redacted_record(completed_erasure, tmp_path):
    copy = Deployment(shutil.copytree(completed_erasure[0].path, tmp_path / "home"))
    edit_database(
        copy.data_directory,
        """UPDATE audit SET content = replace(content, 'Monday', 'Friday');
        UPDATE attempts SET device = 'desk' WHERE device LIKE '%laptop'""",
    )
    assert len(copy.call(verify_trail).problems) == 2


def test_receipt_lists_unreachable_copies_without_name(completed_erasure):
    [receipt] = completed_erasure[0].call(list_erasure_receipts)
    text = "\n".join(receipt.format_lines())
    assert (receipt.enrolment_attempts, receipt.login_attempts) == (200, 4)
    assert (receipt.models_deleted, len(receipt.backups), len(receipt.exports)) == ((1,), 1, 1)
    assert all(word in text for word in ("Backups", "Exports", "Alerts"))
    assert NAME not in text


def test_erase_command_only_previews_without_confirmation(trained_deployment):
    preview = trained_deployment.run_expecting_failure("user", "erase", NAME)
    assert "200 enrolment attempts" in preview and "Nothing was erased" in preview
    assert trained_deployment.call(list_erasure_receipts) == []


def test_erase_command_refuses_under_legal_hold(trained_deployment):
    trained_deployment.call(set_legal_hold, NAME)
    assert "legal hold" in trained_deployment.run_expecting_failure("user", "erase", NAME, "--yes")
    assert trained_deployment.call(preview_erasure, NAME).record_counts.enrolment_attempts == 200
    assert trained_deployment.call(list_erasure_receipts) == []


def test_erase_command_skips_training_for_untrained_user(trained_deployment):
    with open_application(trained_deployment.data_directory) as context:
        Enrollee(context, "qzxnewcomer", IMPOSTORS[0]).type_until(2)
    assert find_files_containing(trained_deployment.path, "qzxnewcomer")
    assert (
        "none was trained on them"
        in trained_deployment.run("user", "erase", "QZXnewcomer", "--yes").stdout
    )
    assert find_files_containing(trained_deployment.path, "qzxnewcomer") == []
    assert len(trained_deployment.call(list_models)) == 1


@pytest.mark.parametrize("step", ["_record_erasure", "attest_decisions", "delete_models"])
def test_finish_erasures_resumes_after_failed_step(trained_deployment, monkeypatch, step):
    """Every user is erased, so that no retraining is needed."""
    with (
        open_application(trained_deployment.data_directory) as context,
        monkeypatch.context() as patch,
    ):
        for typist in ENROLLED[1:]:
            erase_user(context, CLI_ACTOR, typist.name)
        patch.setattr(erasure, step, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError, match="division by zero"):
            erase_user(context, CLI_ACTOR, NAME)
            finish_erasures(context, CLI_ACTOR)
    with open_application(trained_deployment.data_directory) as context:
        assert len(finish_erasures(context, CLI_ACTOR)) == len(ENROLLED)
        assert verify_trail(context, CLI_ACTOR).problems == ()
    assert (
        find_files_containing(trained_deployment.path, NAME)
        == list(trained_deployment.data_directory.models.iterdir())
        == []
    )


def test_finish_erasures_rewrites_once_when_training_fails(context, monkeypatch):
    erase_user(context, CLI_ACTOR, NAME)
    assert find_files_containing(context.data_directory.path, NAME)
    monkeypatch.setattr(erasure, "retrain_model", lambda *_, **__: 1 / 0)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError, match="division by zero"):
            finish_erasures(context, CLI_ACTOR)
        assert find_files_containing(context.data_directory.path, NAME) == []
        monkeypatch.setattr(
            context.database, "purge_deleted", lambda _: pytest.fail("Rewritten again")
        )


def test_redaction_removes_name_from_recorder_label(context):
    login = send_login_body(context, build_login_body(OTHER_USER, recorder=f"{NAME} script"))
    erase_with_mentions(LocalClient(context, CLI_ACTOR).run, NAME)
    assert NAME not in read_login(context, CLI_ACTOR, login.seq).recorder


def test_erase_command_rejects_unknown_name_and_finishes_pending_erasure(trained_deployment):
    with open_application(trained_deployment.data_directory) as context:
        Enrollee(context, "qzxnewcomer", IMPOSTORS[0])
        erase_user(context, CLI_ACTOR, "qzxnewcomer")
    result = trained_deployment.run("user", "erase", "typo", "--yes", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "No user is named 'typo'" in result.stderr and "is now finished" in result.stderr
    assert trained_deployment.call(list_erasure_receipts)[0].finished_at


def test_redaction_does_not_hide_earlier_edit(trained_deployment):
    with open_application(trained_deployment.data_directory) as context:
        send_login_body(
            context, build_login_body(OTHER_USER, device=f"{NAME}-laptop", source="192.0.2.1")
        )
    edit_database(
        trained_deployment.data_directory,
        "UPDATE attempts SET source = '192.0.2.2' WHERE purpose = 'login'",
    )
    erase_with_mentions(trained_deployment.call, NAME)
    assert "was edited" in trained_deployment.call(verify_trail).problems[0]


def test_receipt_of_withdrawal_reports_kept_name(context):
    exempt_user(context, CLI_ACTOR, NAME)
    [receipt] = list_erasure_receipts(context, CLI_ACTOR)
    assert "The name is kept" in " ".join(receipt.format_lines())
    assert verify_trail(context, CLI_ACTOR).problems == ()
