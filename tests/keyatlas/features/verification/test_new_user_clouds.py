import csv
import math

import numpy as np
import pytest

from capture.files.reader import read_attempts
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.enrolment.service.importing import import_attempts
from keyatlas.features.privacy.service.erasure import erase_user
from keyatlas.features.verification.new_user_clouds import NewUserClouds
from keyatlas.features.verification.service.file_scoring import load_scoring_snapshot, score_table
from keyatlas.features.visualisation.service.live import read_updates
from model.projector import INFLUENCE_RADIUS
from tests.support.logins import send_login_body
from tests.support.typists import ENROLLED, IMPOSTORS, build_typical_body, write_attempts

NEW_USER = IMPOSTORS[0]


@pytest.fixture
def table(context, tmp_path):
    """The new user's enrolment, already imported."""
    table = read_attempts([write_attempts(tmp_path / "new.csv", [NEW_USER], count=40)])
    import_attempts(context, CLI_ACTOR, table)
    return table


def get_centres(context):
    context.update_map()
    return context.get_state_cache().model.projector.cluster_centres


def test_update_map_puts_login_in_new_cloud(context, table):
    centre = get_centres(context)[len(ENROLLED)]
    login = send_login_body(context, build_typical_body(NEW_USER))

    assert math.dist((login.x, login.y), centre) < INFLUENCE_RADIUS


def test_update_map_drops_erased_user(context, table):
    assert len(get_centres(context)) == len(ENROLLED) + 1
    erase_user(context, CLI_ACTOR, NEW_USER.name)

    assert len(get_centres(context)) == len(ENROLLED)


def test_update_gives_same_map_after_restart(context, table):
    cache = context.get_state_cache()
    restarted = NewUserClouds(cache.model, cache.version)
    restarted.update(context.database, reversed(context.config.users))
    context.update_map()

    np.testing.assert_equal(
        restarted.model.projector.to_arrays(), cache.model.projector.to_arrays()
    )


def test_read_updates_reprojects_login_from_before_cloud(context, table):
    send_login_body(context, build_typical_body(NEW_USER))
    centre = get_centres(context)[len(ENROLLED)]
    [login] = read_updates(context, CLI_ACTOR).attempts

    assert math.dist((login.x, login.y), centre) < INFLUENCE_RADIUS


def test_score_table_puts_rows_in_new_cloud(context, table):
    snapshot = load_scoring_snapshot(context, CLI_ACTOR, [NEW_USER.name])
    rows = csv.DictReader(score_table(snapshot, table, adapt=False).csv.splitlines())
    median = np.median([(float(row["x"]), float(row["y"])) for row in rows], axis=0)

    assert math.dist(median, get_centres(context)[len(ENROLLED)]) < 0.5
