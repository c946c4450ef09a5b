import io
import json
from zipfile import ZipFile

import pytest
from typer.testing import CliRunner

from keyatlas.application import open_application
from keyatlas.cli.main import app
from keyatlas.core.client import LocalClient
from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.permissions import CLI_ACTOR, Actor, Role
from keyatlas.features.audit.service.trail import annotate_login, list_login_notes
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.auth.service.accounts import create_account, list_accounts, remove_account
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.privacy.service.erasure import (
    erase_user,
    finish_erasures,
    preview_erasure,
    set_legal_hold,
)
from keyatlas.features.privacy.service.personal_data import export_personal_data
from keyatlas.features.privacy.service.receipts import list_erasure_receipts
from keyatlas.features.verification.service.logins import read_login
from tests.support.enrolment import Enrollee
from tests.support.erasure import erase_with_mentions
from tests.support.logins import send_login_body
from tests.support.records import find_files_containing
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body

COLLEAGUE, OTHER_COLLEAGUE = ENROLLED[:2]
NOTE = "Legal will call ann.lee"
CONTACT = "mail privacy@example.org"


@pytest.fixture
def run(context):
    return LocalClient(context, CLI_ACTOR).run


def create_evidence(context, name, typist=COLLEAGUE):
    """Create the user `name`, and return a colleague's annotated login."""
    if not context.config.find_user(name):
        Enrollee(context, name, IMPOSTORS[0])
    login = send_login_body(
        context, build_login_body(typist, device="ann.lee-laptop", source="2001:db8::7")
    )
    annotate_login(context, CLI_ACTOR, login.seq, NOTE)
    change_settings(context, CLI_ACTOR, {"privacy_contact": CONTACT})
    return login


def read_note(run, login):
    [note] = run(list_login_notes, login.seq)
    return note.details["note"]


@pytest.mark.parametrize(("name", "count"), [("ann", 2), ("will", 1), ("mail", 2), ("2001", 1)])
def test_erase_user_keeps_and_counts_mentions_by_default(context, run, name, count):
    login = create_evidence(context, name)

    run(erase_user, name)

    assert run(read_login, login.seq) == login
    assert read_note(run, login) == NOTE
    assert context.config.settings.privacy_contact == CONTACT
    [receipt] = run(list_erasure_receipts)
    assert f"0 redacted, {count} kept" in " ".join(receipt.format_lines())


def test_erase_user_redacts_only_selected_mention(context, run):
    login = create_evidence(context, "ann")
    [mention] = [each for each in run(preview_erasure, "ann").mentions if each.text == NOTE]

    user_id = run(erase_user, "ann", redact=[mention.id])

    assert read_note(run, login) == f"Legal will call (erased {user_id[:6]}).lee"
    assert run(read_login, login.seq) == login
    [receipt] = run(list_erasure_receipts)
    assert (receipt.mentions_redacted, receipt.mentions_kept) == (1, 1)
    assert run(verify_trail).problems == ()


def test_erase_user_refuses_mention_placed_under_hold_after_preview(context, run):
    create_evidence(context, "ann")
    mention_ids = [mention.id for mention in run(preview_erasure, "ann").mentions]
    run(set_legal_hold, COLLEAGUE.name)

    with pytest.raises(ConflictError, match="under legal hold"):
        run(erase_user, "ann", redact=mention_ids)

    assert context.config.find_user("ann")


def test_erase_user_refuses_unknown_mention_id(context, run):
    create_evidence(context, "ann")
    with pytest.raises(InvalidInputError, match="no mention 'typo'"):
        run(erase_user, "ann", redact=["typo"])


def test_redaction_skips_equal_label_of_held_user(context, run):
    held = create_evidence(context, "ann")
    unprotected = create_evidence(context, "ann", OTHER_COLLEAGUE)
    run(set_legal_hold, COLLEAGUE.name)

    erase_with_mentions(run, "ann")

    assert (run(read_login, held.seq), read_note(run, held)) == (held, NOTE)
    assert run(read_login, unprotected.seq).device.startswith("(erased")
    assert run(verify_trail).problems == ()


def test_erase_user_keeps_account_of_same_name(context, run):
    Enrollee(context, "ann", IMPOSTORS[0])
    run(create_account, "ann", Role.ADMIN)

    erase_with_mentions(run, "ann")

    assert [account.name for account in run(list_accounts)] == ["ann"]
    assert run(list_erasure_receipts)[0].mentions_kept == 1


def test_redaction_keeps_name_of_removed_account_that_acted_on_held_user(context, run):
    login = create_evidence(context, "qzxanalyst")
    run(create_account, "qzxanalyst", Role.ANALYST)
    analyst = Actor(context.config.get_account("qzxanalyst").id, Role.ANALYST)
    annotate_login(context, analyst, login.seq, "Checked")
    run(remove_account, "qzxanalyst")
    run(set_legal_hold, COLLEAGUE.name)

    erase_with_mentions(run, "qzxanalyst")

    assert context.config.get_label(analyst.id) == "qzxanalyst"


def test_erase_user_leaves_no_bytes_when_receipt_counts_no_mention(context, run):
    Enrollee(context, "qzxleaver", IMPOSTORS[0])
    send_login_body(
        context, build_login_body(IMPOSTORS[0], user="qzxleaver", device="qzxleaver-laptop")
    )

    run(erase_user, "qzxleaver")
    run(finish_erasures)

    assert run(list_erasure_receipts)[0].mentions_kept == 0
    assert find_files_containing(context.data_directory.path, "qzxleaver") == []


def test_export_lists_same_mentions_as_preview(context, run):
    create_evidence(context, "ann")

    with ZipFile(io.BytesIO(run(export_personal_data, "ann"))) as archive:
        exported = archive.read("mentions.json").decode()

    previewed = [mention.text for mention in run(preview_erasure, "ann").mentions]
    assert [each["text"] for each in json.loads(exported)] == previewed == ["ann.lee-laptop", NOTE]
    assert COLLEAGUE.name not in exported


def test_erase_command_lists_mentions_and_redacts_all_on_request(trained_deployment):
    with open_application(trained_deployment.data_directory) as context:
        create_evidence(context, "ann")
    arguments = [
        "--home",
        str(trained_deployment.path),
        "user",
        "erase",
        "ann",
        "--yes",
        "--redact",
        "all",
    ]

    result = CliRunner().invoke(app, arguments, catch_exceptions=False)

    assert f"about {COLLEAGUE.name}: {NOTE!r}. Will be redacted." in result.stderr
    assert "2 redacted, 0 kept" in result.stdout
