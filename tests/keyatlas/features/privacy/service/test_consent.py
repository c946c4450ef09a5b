import pytest

from keyatlas.application import open_application
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.privacy.restore import restore_backup
from keyatlas.features.privacy.service.consent import set_consent
from keyatlas.features.privacy.service.erasure import erase_user, preview_erasure, set_legal_hold
from keyatlas.features.privacy.service.withdrawals import approve_withdrawal
from tests.support.backups import create_backup
from tests.support.enrolment import Enrollee
from tests.support.logins import send_login_body
from tests.support.records import find_files_containing
from tests.support.typists import IMPOSTORS, build_login_body

NAME = "qzxnewcomer"


def enrol_user(context):
    person = Enrollee(context, NAME, IMPOSTORS[0])
    person.type_until(1)
    return person


@pytest.fixture
def restored_backup(trained_deployment, tmp_path):
    """A backup that predates a withdrawal, and has been restored."""
    backup = tmp_path / "backup.zip"
    with open_application(trained_deployment.data_directory) as context:
        person = enrol_user(context)
        create_backup(context, CLI_ACTOR, backup)
        person.run(set_consent, given=False)
        approve_withdrawal(context, CLI_ACTOR, NAME)
    restore_backup(trained_deployment.data_directory, backup, replace=True)
    return backup


def test_restore_backup_reapplies_withdrawal(trained_deployment, restored_backup):
    with open_application(trained_deployment.data_directory) as context:
        assert preview_erasure(context, CLI_ACTOR, NAME).record_counts.enrolment_attempts == 0
        assert context.config.get_user(NAME).consent == "declined"
        assert verify_trail(context, CLI_ACTOR).problems == ()


def test_restore_backup_reapplies_erasure_after_withdrawal(trained_deployment, restored_backup):
    trained_deployment.call(erase_user, NAME)
    restore_backup(trained_deployment.data_directory, restored_backup, replace=True)
    assert find_files_containing(trained_deployment.path, NAME) == []


def test_set_consent_hides_attempts_kept_by_legal_hold(context):
    person = enrol_user(context)
    set_legal_hold(context, CLI_ACTOR, NAME)
    state = person.run(set_consent, given=False)
    assert (state.done, state.done_this_sitting) == (0, 0)


def test_login_of_exempt_user_stores_no_labels(context):
    enrol_user(context).run(set_consent, given=False)
    approve_withdrawal(context, CLI_ACTOR, NAME)
    labels = {"source": "192.0.2.1", "device": "desk", "application": "mail"}
    login = send_login_body(context, build_login_body(IMPOSTORS[0], user=NAME, **labels))
    assert login.reasons == ["exempt"]
    assert (login.source, login.device, login.application) == (None, None, None)
