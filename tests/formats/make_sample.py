"""Makes the sample data directory of a new format, once, from simulated typists.

python -m tests.formats.make_sample
"""

import json
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

from keyatlas.application import open_application
from keyatlas.core.permissions import CLI_ACTOR, Role
from keyatlas.features.audit.service.trail import annotate_login
from keyatlas.features.audit.service.verification import export_head
from keyatlas.features.auth import sign_in
from keyatlas.features.auth.service.accounts import create_account
from keyatlas.features.auth.service.tokens import create_token
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.feeds.service.feeds import add_feed, list_feeds, pause_feed
from keyatlas.features.feeds.sinks.base import SinkKind
from keyatlas.features.privacy.service.erasure import erase_user, finish_erasures, set_legal_hold
from keyatlas.features.review.service.reviews import review_sessions
from keyatlas.features.review.service.snoozes import snooze_user
from keyatlas.features.training.service.models import retrain_model
from keyatlas.features.verification.service.devices import record_heartbeat
from keyatlas.features.verification.service.logins import list_logins
from store.migrate import MIGRATIONS
from tests.support.deployment import ACCOUNT_PASSWORD, Deployment
from tests.support.enrolment import Enrollee
from tests.support.logins import send_login_body
from tests.support.records import edit_database, send_traffic
from tests.support.typists import ENROLLED, IMPOSTORS, build_typical_body, write_attempts

USERS = ENROLLED[:3]


def populate_sample(context):
    """Store a record of every kind, and return what a later version has to find."""
    flagged = send_traffic(context)[-1]
    review_sessions(context, CLI_ACTOR, [flagged.seq], "impostor", note="Simulated.")
    annotate_login(context, CLI_ACTOR, flagged.seq, "Looked at.")
    snooze_user(context, CLI_ACTOR, USERS[0].name, timedelta(hours=1))
    set_legal_hold(context, CLI_ACTOR, USERS[0].name)
    change_settings(context, CLI_ACTOR, {"retention_days": 3650, "false_match_rate": 0.02})
    code = create_account(context, CLI_ACTOR, "reader", Role.AUDITOR).partition("=")[2]
    sign_in.consume_link(context, code, "", ACCOUNT_PASSWORD, "192.0.2.1")
    record_heartbeat(context, CLI_ACTOR, "desk", 60)
    add_feed(context, CLI_ACTOR, SinkKind.WEBHOOK, "http://127.0.0.1:9/")
    pause_feed(context, CLI_ACTOR, list_feeds(context, CLI_ACTOR)[0].id)
    Enrollee(context, "leaver", IMPOSTORS[4]).type_until(2)
    erase_user(context, CLI_ACTOR, "leaver")
    finish_erasures(context, CLI_ACTOR)
    newcomer = Enrollee(context, "newcomer", IMPOSTORS[5], aliases=("CORP\\new",))
    newcomer.type_until(5)
    send_login_body(context, build_typical_body(USERS[1], 9, user="nobody"))
    send_login_body(
        context, build_typical_body(USERS[1], 9, source="192.0.2.7", application="mail")
    )
    token = create_token(context, CLI_ACTOR, Role.ANALYST)
    logins = list_logins(context, CLI_ACTOR).items
    return {
        "token": token,
        "invitation": newcomer.secret,
        "head": export_head(context, CLI_ACTOR),
        "logins": [[each.id, each.user, each.verdict, each.score, each.keys] for each in logins],
    }


def main():
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch, "sample")
        deployment = Deployment(directory / "home")
        deployment.call(change_settings, {"training_effort": 0.05})
        deployment.run("import", write_attempts(Path(scratch, "rows.csv"), USERS, 140, 60))
        deployment.call(retrain_model)
        with open_application(deployment.data_directory) as context:
            expected = populate_sample(context)
        expected["rows"] = {
            table: edit_database(deployment.data_directory, f"SELECT count(*) FROM {table}")[0][0]
            for (table,) in edit_database(deployment.data_directory, "SHOW TABLES")
        }
        (directory / "expected.json").write_text(json.dumps(expected))
        name = Path(__file__).with_name(f"format-{len(MIGRATIONS)}")
        shutil.make_archive(str(name), "zip", directory)


if __name__ == "__main__":
    main()
