from keyatlas.application import open_application
from keyatlas.features.feeds.service import feeds
from keyatlas.features.privacy.restore import restore_backup
from tests.keyatlas.features.feeds.helpers import (
    CLI_ACTOR,
    create_feed,
    deliver,
    get_attempt_seqs,
    get_event_uids,
    submit_unscored,
)
from tests.support.backups import create_backup


def test_restore_pauses_feeds_and_cursors_skip_no_event(empty_deployment, receiver, tmp_path):
    backup = tmp_path / "backup.zip"
    with open_application(empty_deployment.data_directory) as context:
        feed, removed = (
            create_feed(context, receiver.url),
            create_feed(context, f"{receiver.url}/removed"),
        )
        submit_unscored(context)
        create_backup(context, CLI_ACTOR, backup)
        feeds.remove_feed(context, CLI_ACTOR, removed.id)
        lost = submit_unscored(context, 2)
        deliver(context, feed)
        cursor = feeds.read_events(context, CLI_ACTOR, "now").next
    before = receiver.ids
    receiver.requests.clear()

    restore_backup(empty_deployment.data_directory, backup, replace=True)
    with open_application(empty_deployment.data_directory) as context:
        new = submit_unscored(context)
        deliver(context, feed)
        listed = [(each.id, each.paused) for each in feeds.list_feeds(context, CLI_ACTOR)]
        assert (listed, receiver.requests) == ([(feed.id, "after a restore")], [])

        notice, login = feeds.read_events(context, CLI_ACTOR, cursor, ["logins", "heads"]).items
        changes = feeds.read_events(context, CLI_ACTOR, cursor, ["changes"]).items
        assert "Backup: restored." in [each["message"] for each in changes]
        assert notice["unmapped"]["cause"] == "restored"
        assert get_attempt_seqs([login]) == new == lost[:1]

        feeds.resume_feed(context, CLI_ACTOR, feed.id)
        deliver(context, feed)
    assert receiver.ids == [before[0], *get_event_uids([login])]
    assert receiver.ids[1] not in before
