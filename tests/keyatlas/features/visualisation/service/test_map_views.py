import math
from datetime import timedelta

import pytest

from capture.files.reader import read_attempts
from keyatlas.application import open_application
from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import ForbiddenError, InvalidInputError, NotFoundError
from keyatlas.core.permissions import CLI_ACTOR, Actor, Role
from keyatlas.features.enrolment.service.importing import import_attempts
from keyatlas.features.privacy.service.erasure import erase_user
from keyatlas.features.verification.service.profiles import roll_back_profile
from keyatlas.features.visualisation.map import playback
from keyatlas.features.visualisation.service.explanation import explain_login
from keyatlas.features.visualisation.service.map_views import (
    prepare_close_up,
    prepare_layers,
    read_playback,
)
from tests.support.deployment import wait_until
from tests.support.logins import send_login_body
from tests.support.typists import (
    ENROLLED,
    IMPOSTORS,
    build_login_body,
    build_typical_body,
    write_attempts,
)

USER, OTHER_USER = ENROLLED[:2]
HOUR = timedelta(hours=1)


def patch_close_up_in_process(monkeypatch):
    """Skip the subprocess. The Map page's browser test covers it."""
    monkeypatch.setattr(
        "keyatlas.features.visualisation.map.close_up.run_in_subprocess",
        lambda job, *arguments, progress, **_: job(*arguments, progress=progress),
    )


@pytest.fixture
def in_process(monkeypatch):
    patch_close_up_in_process(monkeypatch)


def wait_for_close_up(context, name):
    def poll():
        status = prepare_close_up(context, CLI_ACTOR, name, up_to_seq=context.last_login_seq)
        assert status.failure is None
        return status.result

    return wait_until(poll)


def send_logins(context):
    bodies = [build_typical_body(USER, number) for number in range(8)]
    bodies += [build_login_body(impostor, user=USER.name) for impostor in IMPOSTORS[:3]]
    return [send_login_body(context, body) for body in [*bodies, build_typical_body(OTHER_USER)]]


@pytest.fixture(scope="module")
def close_up_with_logins(copy_trained_deployment):
    """The close-up of `USER`, the logins that claimed that user, and the thresholds."""
    with (
        open_application(copy_trained_deployment().data_directory) as context,
        pytest.MonkeyPatch.context() as monkeypatch,
    ):
        patch_close_up_in_process(monkeypatch)
        logins = send_logins(context)[:-1]
        return wait_for_close_up(context, USER.name), logins, context.config.thresholds


@pytest.mark.slow
def test_close_up_separates_genuine_from_impostor_attempts(close_up_with_logins):
    view, _, _ = close_up_with_logins
    assert (view.genuine_count, view.impostor_count, view.login_count) == (200, 400, 11)
    assert view.silhouette > 0.2


@pytest.mark.slow
def test_close_up_radius_equals_risk(close_up_with_logins):
    view, logins, thresholds = close_up_with_logins
    radius = {point.id: math.hypot(point.x, point.y) for point in view.radial_points}
    for login in logins:
        assert radius[login.seq] == pytest.approx(login.score)
    radii = [math.hypot(*vertex) for vertex in view.accepted_disc.polygons[0]]
    assert radii == pytest.approx([thresholds.accept] * len(radii), abs=0.01)


@pytest.mark.slow
def test_close_up_drift_has_segment_per_sitting(close_up_with_logins):
    view, _, _ = close_up_with_logins
    assert [segment.sittings for segment in view.drift] == [(1, 1), (2, 2), (3, 3), (4, 4), None]
    assert view.drift[0].duration_ms > view.drift[-1].duration_ms


@pytest.mark.slow
def test_prepare_close_up_drops_erased_user(context, in_process):
    assert OTHER_USER.name in repr(wait_for_close_up(context, USER.name))
    erase_user(context, CLI_ACTOR, OTHER_USER.name)
    assert OTHER_USER.name not in repr(wait_for_close_up(context, USER.name))
    with pytest.raises(NotFoundError, match="No user is named"):
        wait_for_close_up(context, OTHER_USER.name)


def list_playback_seqs(context, start, end, name=None):
    return [event.point.id for event in read_playback(context, CLI_ACTOR, start, end, name).moments]


def test_read_playback_filters_by_period_and_user(context):
    seqs = [login.seq for login in send_logins(context)]
    now = get_utc_now()

    assert list_playback_seqs(context, now - HOUR, now + HOUR) == seqs
    assert list_playback_seqs(context, now - HOUR, now + HOUR, OTHER_USER.name) == seqs[-1:]
    assert list_playback_seqs(context, now, now + HOUR) == []
    assert list_playback_seqs(context, now - 2 * HOUR, now - HOUR) == []


def test_read_playback_keeps_flagged_logins_when_sampling(context, monkeypatch):
    monkeypatch.setitem(playback.MAX_LOGINS_BY_VERDICT, "accepted", 2)
    logins = send_logins(context)
    period = get_utc_now() - HOUR, get_utc_now() + HOUR

    flagged = {login.seq for login in logins if login.verdict == "flagged"}
    assert flagged
    assert flagged <= set(list_playback_seqs(context, *period)) < {login.seq for login in logins}
    assert sum(read_playback(context, CLI_ACTOR, *period).totals.values()) == len(logins)


def test_read_playback_rejects_reversed_period(context):
    with pytest.raises(InvalidInputError, match="end after"):
        read_playback(context, CLI_ACTOR, get_utc_now(), get_utc_now() - HOUR)


@pytest.mark.parametrize("role", [Role.AGENT, Role.WALL, Role.ENROLLEE])
def test_map_operations_forbid_non_staff_roles(role):
    for operation in (prepare_close_up, prepare_layers, read_playback):
        with pytest.raises(ForbiddenError, match=f"{role} role"):
            operation(None, Actor("someone", role))


@pytest.mark.slow
def test_prepare_close_up_is_cached_until_profile_rollback(context, in_process):
    send_logins(context)
    before = wait_for_close_up(context, USER.name)
    assert wait_for_close_up(context, USER.name) is before

    assert roll_back_profile(context, CLI_ACTOR, USER.name, None)
    assert wait_for_close_up(context, USER.name) is not before


@pytest.mark.slow
def test_close_up_uses_flag_threshold_of_immature_profile(context, in_process, tmp_path):
    new_user = IMPOSTORS[0]
    path = write_attempts(tmp_path / "few.csv", [new_user], count=30)
    import_attempts(context, CLI_ACTOR, read_attempts([path]))
    login = send_login_body(context, build_typical_body(OTHER_USER, user=new_user.name))
    flag_threshold = explain_login(context, CLI_ACTOR, login.seq).flag_above

    assert (
        flag_threshold
        == wait_for_close_up(context, new_user.name).flag_above
        > context.config.thresholds.flag
    )
    assert (login.verdict == "flagged") == (login.judged_score > flag_threshold)
