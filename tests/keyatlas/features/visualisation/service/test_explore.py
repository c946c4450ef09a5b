import csv
import hashlib
import io
import time

import numpy as np
import pytest

from capture.files.reader import read_attempts
from keyatlas.core.errors import ConflictError, ForbiddenError, InvalidInputError, NotFoundError
from keyatlas.core.permissions import CLI_ACTOR, Actor, Role
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.enrolment.service.importing import import_attempts
from keyatlas.features.enrolment.service.users import suspend_user
from keyatlas.features.privacy.service.erasure import erase_user
from keyatlas.features.training.service.models import load_enrolment
from keyatlas.features.visualisation import context as visualisation_context
from keyatlas.features.visualisation.explore import polling
from keyatlas.features.visualisation.explore.catalogue import (
    MAX_SAMPLE_SIZE,
    METHODS,
    ProjectionRequest,
)
from keyatlas.features.visualisation.service.explore import (
    draw_sample,
    exclude_from_enrolment,
    export_attempts,
    prepare_projection,
    read_sample_version,
)
from keyatlas.features.visualisation.service.training_trails import read_training_trails
from model.projections.methods import PROJECTIONS
from store.audit import chain
from store.audit.chain import AuditKind
from tests.support.deployment import TIMEOUT_S, wait_until
from tests.support.logins import send_login_body
from tests.support.typists import (
    ENROLLED,
    IMPOSTORS,
    REPETITIONS,
    build_typical_body,
    write_attempts,
)

VICTIM, INSIDER = ENROLLED[:2]
AUDITOR = Actor("an-auditor", Role.AUDITOR)
ONE_USER_SEQS = tuple(range(1, 20))


def get_seqs(sample, user=None):
    return tuple(each.seq for each in sample.attempts if user in (None, each.user))


def request_projection(context, seqs, **settings):
    return prepare_projection(context, AUDITOR, ProjectionRequest(attempts=seqs, **settings))


def get_latest_record(context, kind):
    with context.database.read() as cursor:
        return max(chain.list_records_by_kind(cursor, kind), key=lambda record: record.seq)


def test_draw_sample_around_attempt_includes_similar_attempts(context):
    attack = send_login_body(context, build_typical_body(INSIDER, user=VICTIM.name))
    elsewhere = send_login_body(context, build_typical_body(INSIDER, 1, user=ENROLLED[2].name))
    suspend_user(context, CLI_ACTOR, VICTIM.name)

    sample = draw_sample(context, AUDITOR, attempt_seq=attack.seq)

    seqs, points = get_seqs(sample), np.array(sample.spaces["embeddings"])
    row = seqs.index(attack.seq)
    nearest = [sample.attempts[each] for each in np.argsort(-points @ points[row])[:10]]
    assert {each.user for each in nearest if each.kind == "enrolment"} == {INSIDER.name}
    assert elsewhere.seq in seqs
    assert (sample.attempts[row].kind, sample.attempts[row].review) == ("flagged", "open")
    assert sample.attempts[row].timings_ms[0] == pytest.approx(np.diff(attack.keys[0])[0])
    assert len(sample.timings) == len(sample.attempts[row].timings_ms)
    assert sample.parts[1] == f"all 200 enrolment attempts by {VICTIM.name}"
    assert sample.parts[2].startswith("a random 300 of the 1,000 enrolment attempts by the 5 other")
    assert len(seqs) == 1 + 200 + 300 + 1


def test_draw_sample_is_bounded_and_deterministic_by_seed(context, tmp_path):
    more = write_attempts(tmp_path / "more.csv", [VICTIM], first=REPETITIONS, count=1100)
    import_attempts(context, CLI_ACTOR, read_attempts([more]))
    for query in ({}, {"name": VICTIM.name}, {"attempt_seq": 1}):
        first, again, other = (
            get_seqs(draw_sample(context, CLI_ACTOR, seed=seed, **query)) for seed in (0, 0, 1)
        )
        assert first == again != other
        assert 500 <= len(first) <= MAX_SAMPLE_SIZE


def test_draw_sample_embeds_login_without_return_and_hides_imputed_timings(context):
    body = build_typical_body(VICTIM)
    login = send_login_body(context, {**body, "keys": body["keys"][:-1], "without_return": True})
    sample = draw_sample(context, CLI_ACTOR, attempt_seq=login.seq)
    points = np.array(sample.spaces["embeddings"])
    assert sample.attempts[-1].timings_ms[-2:] == [None, None]
    assert sample.attempts[np.argsort(-points @ points[-1])[1]].user == VICTIM.name
    assert export_attempts(context, CLI_ACTOR, [login.seq]).endswith(",,\n")


def test_draw_sample_rejects_attempt_without_timings(context):
    unscored = send_login_body(context, build_typical_body(IMPOSTORS[0]))
    with pytest.raises(ConflictError, match="No timings were kept"):
        draw_sample(context, CLI_ACTOR, attempt_seq=unscored.seq)


def test_draw_sample_rejects_unknown_seq(context):
    with pytest.raises(NotFoundError, match="no attempt 99999"):
        draw_sample(context, CLI_ACTOR, attempt_seq=99999)


def test_prepare_projection_rejects_too_few_attempts():
    with pytest.raises(InvalidInputError, match="needs 8 attempts or more, not 3"):
        request_projection(None, (1, 2, 3))


def test_prepare_projection_rejects_unknown_method():
    with pytest.raises(InvalidInputError, match=r"one of PCA.*not 'magic'"):
        request_projection(None, ONE_USER_SEQS, method="magic")


def test_prepare_projection_rejects_supervised_method_for_one_user(context):
    with pytest.raises(ConflictError, match="two people"):
        request_projection(context, ONE_USER_SEQS, method="ratio")


def test_prepare_projection_has_no_silhouette_for_one_user(context):
    assert request_projection(context, ONE_USER_SEQS).view.quality.silhouette is None


def test_prepare_projection_returns_fast_methods_synchronously(context):
    seqs = get_seqs(draw_sample(context, CLI_ACTOR))[::4]
    assert METHODS.keys() == PROJECTIONS.keys()
    for method in (name for name, each in METHODS.items() if not each.is_slow):
        views = [
            request_projection(context, seqs, method=method, space=space, dimensions=3).view
            for space in ("embeddings", "timings")
        ]
        assert views[0].positions != views[1].positions
        for view in views:
            assert np.shape(view.positions) == (len(seqs), 3)
            assert view.quality.neighbourhood_hit > 0.5
            assert np.mean(view.stress) == pytest.approx(view.quality.stress, abs=1e-3)


def test_prepare_projection_weighted_pca_separates_selection(context):
    sample = draw_sample(context, CLI_ACTOR)
    seqs = get_seqs(sample)

    def measure_offset(group_seqs, **settings):
        line = np.ravel(request_projection(context, seqs, dimensions=1, **settings).view.positions)
        return abs(line[np.isin(seqs, group_seqs)].mean())

    groups = [get_seqs(sample, typist.name) for typist in ENROLLED]
    least_separated = min(groups, key=measure_offset)
    assert (
        measure_offset(least_separated, method="weighted PCA", set_apart=least_separated)
        > measure_offset(least_separated) + 0.5
    )


@pytest.mark.slow
def test_prepare_projection_caches_slow_result_until_erasure(context):
    seqs, version = (
        get_seqs(draw_sample(context, CLI_ACTOR))[::10],
        read_sample_version(context, CLI_ACTOR),
    )
    assert request_projection(context, seqs, method="MDS").view is None
    view = wait_until(lambda: request_projection(context, seqs, method="MDS").view)
    assert view.quality.stress < request_projection(context, seqs).view.quality.stress
    assert request_projection(context, seqs, method="MDS").view is view

    erase_user(context, CLI_ACTOR, VICTIM.name)

    assert "erased" in wait_until(lambda: request_projection(context, seqs, method="MDS").failure)
    with pytest.raises(ConflictError, match="erased"):
        request_projection(context, seqs)
    assert read_sample_version(context, CLI_ACTOR) != version
    assert not get_seqs(draw_sample(context, CLI_ACTOR), VICTIM.name)


def test_prepare_projection_cancels_slow_job_that_is_not_polled(context, monkeypatch):
    idle_timeout_s, cancel_events = 0.1, []

    def block_until_cancelled(*_, cancelled, **__):
        cancel_events.append(cancelled)
        cancelled.wait(TIMEOUT_S)

    monkeypatch.setattr(polling, "run_in_subprocess", block_until_cancelled)
    monkeypatch.setattr(visualisation_context, "PROJECTION_IDLE_TIMEOUT_S", idle_timeout_s)
    request_projection(context, ONE_USER_SEQS, method="t-SNE")
    [cancelled] = wait_until(lambda: cancel_events)
    time.sleep(2 * idle_timeout_s)
    request_projection(context, ONE_USER_SEQS, method="t-SNE")
    assert not cancelled.is_set()

    time.sleep(2 * idle_timeout_s)
    request_projection(context, ONE_USER_SEQS)

    assert cancelled.is_set()


def test_export_attempts_escapes_formulas_and_is_audited(context, tmp_path):
    file = write_attempts(tmp_path / "odd.csv", IMPOSTORS[:1], count=25, names=["=1+1"])
    import_attempts(context, CLI_ACTOR, read_attempts([file]))
    seqs = get_seqs(draw_sample(context, AUDITOR, name="=1+1"), "=1+1")

    text = export_attempts(context, AUDITOR, seqs)

    header, *rows = csv.reader(io.StringIO(text))
    assert [row[:3] for row in rows] == [[str(seq), "'=1+1", "enrolment"] for seq in seqs]
    assert len(set(header)) == len(rows[0]) == 7 + 21
    record = get_latest_record(context, AuditKind.EXPORT)
    assert (record.actor_id, record.details["attempts"]) == (AUDITOR.id, list(seqs))
    assert record.details["sha256"] == hashlib.sha256(text.encode()).hexdigest()


def test_export_attempts_writes_times_in_the_given_zone(context):
    login = send_login_body(context, build_typical_body(VICTIM))

    text = export_attempts(context, AUDITOR, [login.seq], "Asia/Kolkata")

    [row] = csv.DictReader(io.StringIO(text))
    assert row["received_at"].endswith("+05:30")


@pytest.mark.parametrize("role", [Role.AUDITOR, Role.ANALYST])
def test_exclude_from_enrolment_forbids_non_admin_roles(role):
    with pytest.raises(ForbiddenError, match=f"{role} role"):
        exclude_from_enrolment(None, Actor("somebody", role), [1])


def test_exclude_from_enrolment_rejects_login_and_excludes_nothing(context):
    login = send_login_body(context, build_typical_body(VICTIM))
    excluded_seqs = get_seqs(draw_sample(context, CLI_ACTOR, name=VICTIM.name), VICTIM.name)[
        150:153
    ]

    with pytest.raises(ConflictError, match=f"Attempt {login.seq} is not in the enrolment"):
        exclude_from_enrolment(context, CLI_ACTOR, [*excluded_seqs, login.seq])

    assert len(load_enrolment(context).person) == len(ENROLLED) * REPETITIONS


def test_exclude_from_enrolment_updates_profile_training_data_and_audit_trail(context):
    # Caches the user's state, which the exclusion must invalidate.
    send_login_body(context, build_typical_body(VICTIM))
    excluded_seqs = get_seqs(draw_sample(context, CLI_ACTOR, name=VICTIM.name), VICTIM.name)[
        150:153
    ]

    assert exclude_from_enrolment(context, CLI_ACTOR, excluded_seqs) == 3

    assert not set(excluded_seqs) & set(get_seqs(draw_sample(context, CLI_ACTOR, name=VICTIM.name)))
    assert len(load_enrolment(context).person) == len(ENROLLED) * REPETITIONS - 3
    with context.database.read() as cursor:
        state = context.get_state_cache().get_state(cursor, context.config.get_user(VICTIM.name).id)
    assert state.profile.enrolled_count == REPETITIONS - 3
    assert get_latest_record(context, AuditKind.ENROLMENT).details["attempts"] == list(
        excluded_seqs
    )
    assert not verify_trail(context, CLI_ACTOR).problems


def test_exclude_from_enrolment_keeps_minimum_enrolment(context):
    seqs = get_seqs(draw_sample(context, CLI_ACTOR, name=VICTIM.name), VICTIM.name)
    exclude_from_enrolment(context, CLI_ACTOR, seqs[:100])
    with pytest.raises(ConflictError, match="under 20 enrolment attempts"):
        exclude_from_enrolment(context, CLI_ACTOR, seqs[100:181])


def test_read_training_trails_shows_rising_silhouette(context):
    trails = read_training_trails(context, AUDITOR)
    assert set(trails.people) == {typist.name for typist in ENROLLED}
    assert trails.training[0].name == "step 0"
    for frames in (trails.training, trails.layers):
        assert frames[-1].silhouette > frames[0].silhouette
        assert {np.shape(frame.positions) for frame in frames} == {(len(trails.people), 2)}


def test_read_training_trails_omits_erased_user(context):
    trails = read_training_trails(context, AUDITOR)

    erase_user(context, CLI_ACTOR, VICTIM.name)

    after = read_training_trails(context, AUDITOR)
    assert set(after.people) == set(trails.people) - {VICTIM.name}
    assert len(after.layers[0].positions) == len(after.people)
