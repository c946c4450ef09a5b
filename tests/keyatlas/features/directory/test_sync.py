import json
from datetime import timedelta

import pytest

from capture.files.directory_export import DirectoryRow, read_directory_export
from capture.files.errors import UnreadableFileError
from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.directory.service.sync import erase_expired_leavers, preview_sync, sync_users
from keyatlas.features.privacy.service.erasure import finish_erasures, set_legal_hold
from tests.support.records import find_files_containing

FIRST = DirectoryRow("first", "id-1", "first-address@example.org")
SECOND = DirectoryRow("second", "id-2")


def sync(context, *rows):
    return sync_users(context, CLI_ACTOR, rows, max_leaver_count=10)


@pytest.fixture
def context(empty_context):
    sync(empty_context, FIRST, SECOND)
    return empty_context


def test_read_directory_export_reads_id_address_and_state():
    content = b"displayName,userPrincipalName,id,mail,accountEnabled\nA B,ab,007,a@b.org,False\n"
    rows, _ = read_directory_export("users.csv", content)
    assert rows == [DirectoryRow("ab", "007", "a@b.org", is_active=False)]


def test_read_directory_export_rejects_unknown_state():
    with pytest.raises(UnreadableFileError, match="'maybe' of 'ab'"):
        read_directory_export("users.csv", b"user,enabled\nab,maybe\n")


def test_sync_of_same_export_changes_nothing(context):
    head = verify_trail(context, CLI_ACTOR).head
    sync(context, FIRST, SECOND)
    assert verify_trail(context, CLI_ACTOR).head == head


def test_sync_swaps_names_and_keeps_user_ids(context):
    first_id = context.config.get_user("first").id
    summary = sync(context, DirectoryRow("second", "id-1"), DirectoryRow("first", "id-2"))
    assert summary.renamed == {"first": "second", "second": "first"}
    assert context.config.get_user("second").id == first_id
    assert verify_trail(context, CLI_ACTOR).problems == ()


def test_sync_gives_reused_name_to_new_user(context):
    old_id = context.config.get_user("first").id
    summary = sync(context, DirectoryRow("first", "id-3"), SECOND)
    assert (summary.joined, summary.left) == (["first"], ["first"])
    assert context.config.get_user("first").id != old_id
    assert context.config.users[old_id].suspended


def test_sync_suspends_leaver_and_resumes_on_return(context):
    assert sync(context, SECOND).left == ["first"]
    assert context.config.get_user("first").suspended
    assert sync(context, FIRST, SECOND).returned == ["first"]
    assert not context.config.get_user("first").suspended


def test_preview_sync_changes_nothing(context):
    assert preview_sync(context, CLI_ACTOR, [DirectoryRow("third")]).needs_confirmation
    assert [user.suspended for user in context.config.users.values()] == [False, False]


def test_sync_rejects_more_leavers_than_confirmed(context):
    with pytest.raises(ConflictError, match="1 users would leave"):
        sync_users(context, CLI_ACTOR, [SECOND], max_leaver_count=0)


@pytest.mark.parametrize(
    ("rows", "message"),
    [([], "lists nobody"), ([FIRST, DirectoryRow("FIRST")], "name 'first' twice")],
)
def test_sync_rejects_invalid_export(context, rows, message):
    with pytest.raises(InvalidInputError, match=message):
        sync(context, *rows)


@pytest.mark.parametrize(
    ("days", "is_held", "erased_count"), [(179, False, 0), (181, True, 0), (181, False, 1)]
)
def test_leaver_is_erased_after_retention_unless_held(context, days, is_held, erased_count):
    sync(context, SECOND)
    if is_held:
        set_legal_hold(context, CLI_ACTOR, "first")
    as_of = get_utc_now() + timedelta(days=days)
    assert erase_expired_leavers(context, CLI_ACTOR, as_of) == erased_count
    finish_erasures(context, CLI_ACTOR)
    assert (context.config.find_user("first") is None) == bool(erased_count)


def test_erasure_of_leaver_leaves_no_address(context):
    sync(context, SECOND)
    erase_expired_leavers(context, CLI_ACTOR, get_utc_now() + timedelta(days=181))
    finish_erasures(context, CLI_ACTOR)
    assert find_files_containing(context.data_directory.path, "first-address") == []


@pytest.mark.slow
def test_sync_command_asks_before_removing_many(empty_deployment, tmp_path):
    empty_deployment.call(sync_users, [FIRST, SECOND], max_leaver_count=0)
    export = tmp_path / "users.csv"
    export.write_text("user\nthird\n")
    assert "2 of 2 users" in empty_deployment.run_expecting_failure("user", "sync", export)
    empty_deployment.run("user", "sync", export, "--yes")
    users = json.loads(empty_deployment.run("user", "list", "--json").stdout)
    assert [user["name"] for user in users] == ["first", "second", "third"]
