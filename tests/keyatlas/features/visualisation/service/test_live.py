import math
import statistics

import pytest
from pydantic_core import to_json

from capture.files.reader import read_attempts
from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import ForbiddenError
from keyatlas.core.permissions import CLI_ACTOR, Actor, Role
from keyatlas.features.enrolment.service.importing import import_attempts
from keyatlas.features.privacy.service.erasure import erase_user
from keyatlas.features.training.service.models import retrain_model
from keyatlas.features.verification.service.devices import record_heartbeat
from keyatlas.features.visualisation.map import outline_cache
from keyatlas.features.visualisation.map.outline_cache import list_anonymous_clusters
from keyatlas.features.visualisation.service.live import read_atlas, read_summary, read_updates
from store.attempts import Decision
from tests.support.deployment import TIMEOUT_S, wait_until
from tests.support.logins import send_login_body
from tests.support.records import patch_training_in_process
from tests.support.typists import (
    ENROLLED,
    IMPOSTORS,
    build_login_body,
    build_typical_body,
    write_attempts,
)

USER, OTHER_USER = ENROLLED[:2]
WALL = Actor("wall", Role.WALL)


def wait_for_clusters(context):
    assert context.outlines.wait_until_complete(TIMEOUT_S)
    return {each.label: each for each in read_atlas(context, CLI_ACTOR).clusters}


def test_read_atlas_centres_each_outline_on_genuine_logins(context):
    clusters = wait_for_clusters(context)

    assert set(clusters) == {each.name for each in ENROLLED}
    for typist in ENROLLED:
        login = send_login_body(context, build_typical_body(typist))
        nearest = min(clusters.values(), key=lambda c: math.dist(c.centre, (login.x, login.y)))
        assert nearest.label == typist.name


def test_read_atlas_sends_cloud_around_each_centre(context):
    for cluster in wait_for_clusters(context).values():
        assert len(cluster.cloud) >= 20
        assert statistics.median(math.dist(each, cluster.centre) for each in cluster.cloud) < 1


def test_read_atlas_limits_total_cloud_points(context, monkeypatch):
    monkeypatch.setattr(outline_cache, "MAX_CLOUD_POINTS", 12 * len(ENROLLED))

    assert {len(each.cloud) for each in wait_for_clusters(context).values()} == {12}


def test_get_atlas_sends_simulated_impostors_only_for_few_users(context, monkeypatch):
    wait_for_clusters(context)
    monkeypatch.setattr(outline_cache, "MAX_USERS_WITH_IMPOSTORS", len(ENROLLED))
    assert len(context.outlines.get_atlas().impostors) == outline_cache.IMPOSTOR_COUNT
    monkeypatch.setattr(outline_cache, "MAX_USERS_WITH_IMPOSTORS", len(ENROLLED) - 1)
    assert context.outlines.get_atlas().impostors == []


def test_read_updates_returns_only_new_attempts(context):
    wait_for_clusters(context)
    first = send_login_body(context, build_typical_body(USER))
    before = read_updates(context, CLI_ACTOR)
    second = send_login_body(context, build_typical_body(OTHER_USER, user=USER.name))
    third = send_login_body(context, build_login_body(USER, user="nobody"))
    after = read_updates(context, CLI_ACTOR, before.view, before.last_seq)

    assert before.atlas and [each.seq for each in before.attempts] == [first.seq]
    assert after.atlas is None
    assert [(each.seq, each.verdict, each.x) for each in after.attempts] == [
        (second.seq, "flagged", second.x),
        (third.seq, "unscored", None),
    ]


def test_read_summary_counts_verdicts_in_every_span(context):
    send_login_body(context, build_typical_body(USER))
    read_summary(context, CLI_ACTOR)
    send_login_body(context, build_typical_body(OTHER_USER, user=USER.name))
    send_login_body(context, build_login_body(USER, user="nobody"))

    for span in ("10m", "1h", "24h"):
        counts = read_summary(context, CLI_ACTOR, span).counts
        verdicts = ("accepted", "uncertain", "flagged", "unscored")
        assert [sum(getattr(step, each) for step in counts) for each in verdicts] == [1, 0, 1, 1]


def test_read_atlas_adds_new_user_without_moving_others(context, tmp_path):
    before = wait_for_clusters(context)
    table = read_attempts([write_attempts(tmp_path / "new.csv", IMPOSTORS[:1], count=40)])
    import_attempts(context, CLI_ACTOR, table)

    wait_until(lambda: IMPOSTORS[0].name in wait_for_clusters(context))
    assert [name for name, each in wait_for_clusters(context).items() if each.newcomer] == [
        IMPOSTORS[0].name
    ]
    assert all(wait_for_clusters(context)[name] == cluster for name, cluster in before.items())


def test_outline_cache_refreshes_adapted_profile_only(context, monkeypatch):
    monkeypatch.setattr(outline_cache, "REFRESH_INTERVAL_S", 0)
    monkeypatch.setattr(outline_cache, "MIN_ADAPTATIONS_FOR_REFRESH", 1)
    before = wait_for_clusters(context)
    for repetition in range(5):
        send_login_body(context, build_typical_body(USER, repetition))

    wait_until(lambda: wait_for_clusters(context)[USER.name] != before[USER.name])
    assert wait_for_clusters(context)[OTHER_USER.name] == before[OTHER_USER.name]


def test_read_updates_drops_erased_user_immediately(context):
    wait_for_clusters(context)
    send_login_body(context, build_typical_body(USER))
    before = read_updates(context, CLI_ACTOR)
    erase_user(context, CLI_ACTOR, USER.name)
    after = read_updates(context, CLI_ACTOR, before.view, before.last_seq)

    assert after.attempts == []
    assert len(after.atlas.clusters) == len(ENROLLED) - 1
    assert not any(step.accepted for step in read_summary(context, CLI_ACTOR).counts)


@pytest.mark.slow
def test_read_updates_reprojects_logins_after_retraining(context, monkeypatch):
    patch_training_in_process(monkeypatch)
    body = build_typical_body(USER)
    old = send_login_body(context, body)
    retrain_model(context, CLI_ACTOR, seed=1)
    again = send_login_body(context, {**body, "id": "again", "user": OTHER_USER.name})
    earlier, later = read_updates(context, CLI_ACTOR).attempts

    assert (earlier.by_earlier_model, later.by_earlier_model) == (True, False)
    assert (earlier.x, earlier.y) != (old.x, old.y)
    assert (earlier.x, earlier.y) == pytest.approx((again.x, again.y), abs=1e-3)


def test_is_false_neighbour_requires_rhythm_flag_inside_claimed_outline(context):
    clusters = wait_for_clusters(context)
    claimed, model_id = clusters[USER.name], context.config.model.id

    def is_marked(position=claimed.centre, verdict="flagged", reasons=(), model_id=model_id):
        fields = {"x": position[0], "y": position[1], "model_id": model_id}
        return context.outlines.is_false_neighbour(
            Decision(1, claimed.id, get_utc_now(), verdict, reasons, **fields)
        )

    assert is_marked()
    assert not is_marked(position=clusters[OTHER_USER.name].centre)
    assert not is_marked(verdict="accepted")
    assert not is_marked(reasons=["replay"])
    assert not is_marked(model_id="an earlier one")


def test_live_operations_hide_names_labels_and_scores_from_wall(context):
    wait_for_clusters(context)
    labels = dict.fromkeys(["id", "session", "device", "source", "application"], "sim-label")
    send_login_body(context, build_typical_body(USER, **labels))
    record_heartbeat(context, CLI_ACTOR, "sim-device", 60)

    def read_all_views(actor):
        return [read(context, actor) for read in (read_atlas, read_updates, read_summary)]

    assert all(b"sim-" in to_json(each) for each in read_all_views(CLI_ACTOR))
    assert b"sim-" not in to_json(read_all_views(WALL))
    assert [each.score for each in read_updates(context, WALL).attempts] == [None]


def test_read_updates_forbids_agent_role():
    with pytest.raises(ForbiddenError, match="agent role"):
        read_updates(None, Actor("agent", Role.AGENT))


def test_list_anonymous_clusters_hides_other_names_and_ids(context):
    own = wait_for_clusters(context)[USER.name]
    clusters = list_anonymous_clusters(context.outlines.get_atlas(), own.id)

    assert [(each.label, each.centre) for each in clusters if each.label] == [("You", own.centre)]
    assert not {each.id for each in clusters} & set(context.config.users)


def test_read_summary_lists_silent_agent_first(context):
    for device, next_within_s in {"crashed": 0, "idle": 600, "shut down": None}.items():
        record_heartbeat(context, CLI_ACTOR, device, next_within_s)
    summary = read_summary(context, CLI_ACTOR)

    assert summary.agents_by_state == {"silent": 1, "listening": 1, "stopped": 1}
    assert summary.agents[0].device == "crashed"


def test_read_updates_shows_judged_score_of_replay(context):
    body = build_typical_body(USER)
    send_login_body(context, body)
    replay = send_login_body(context, build_login_body(USER, keys=body["keys"]))

    assert read_updates(context, CLI_ACTOR).attempts[-1].score == 100 > replay.score
