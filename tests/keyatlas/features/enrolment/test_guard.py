import uuid
from datetime import timedelta

import numpy as np
import pytest

from capture.files.reader import read_attempts
from keyatlas.application import open_application
from keyatlas.core.clock import get_utc_now
from keyatlas.core.errors import ConflictError, ForbiddenError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service.trail import search_trail
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.enrolment.service.alerts import list_link_alerts
from keyatlas.features.enrolment.service.importing import import_attempts
from keyatlas.features.enrolment.service.roster import read_person
from keyatlas.features.enrolment.service.users import allow_top_up, confirm_user
from keyatlas.features.training.service.models import retrain_model
from keyatlas.features.verification.service.profiles import freeze_profile
from keyatlas.features.verification.user_state import load_profiles
from model.profile import score
from tests.support.enrolment import Enrollee
from tests.support.records import patch_training_in_process
from tests.support.typists import ENROLLED, REPETITIONS

VICTIM, IMPOSTOR = ENROLLED[:2]
CMU_PAIR_COUNT = 20


def submit_until_blocked(enrollee, entries_ms, **fields):
    """Return how many of `entries_ms` were submitted before the link was blocked, if it was."""
    for index, keys_ms in enumerate(entries_ms):
        body = {"id": uuid.uuid4().hex, "keys": keys_ms.tolist(), **fields}
        if enrollee.send(body).state.suspended:
            return index + 1
    return None


def block_victim_link(context):
    enrollee = Enrollee(context, VICTIM.name, VICTIM)
    confirm_user(context, CLI_ACTOR, VICTIM.name)
    assert submit_until_blocked(enrollee, IMPOSTOR.generate_attempts(REPETITIONS, 20))
    return enrollee


def test_guard_block_and_alert_survive_restart(trained_deployment):
    with open_application(trained_deployment.data_directory) as context:
        enrollee = block_victim_link(context)
    with open_application(trained_deployment.data_directory) as context:
        enrollee.context = context
        detail = read_person(context, CLI_ACTOR, VICTIM.name)
        assert (detail.done, detail.stuck, detail.confirmed) == (REPETITIONS, True, False)
        assert list_link_alerts(context, CLI_ACTOR).blocked_enrolments == [VICTIM.name]
        [alert] = search_trail(context, CLI_ACTOR, about=VICTIM.name, kinds=("alert",))
        assert alert.details["action"] == "enrolment blocked"
        with pytest.raises(ForbiddenError, match="suspended"):
            enrollee.send(enrollee.build_next_body())


def test_guard_retracts_unverified_entries_regardless_of_typed_at(context):
    enrollee = Enrollee(context, VICTIM.name, VICTIM)
    for days, keys_ms in enumerate(VICTIM.generate_attempts(REPETITIONS, 5)):
        submit_until_blocked(enrollee, [keys_ms], typed_at=get_utc_now() - timedelta(days=9 - days))
    assert enrollee.state.done > REPETITIONS

    assert submit_until_blocked(enrollee, IMPOSTOR.generate_attempts(REPETITIONS, 20))
    assert enrollee.state.done == REPETITIONS
    assert verify_trail(context, CLI_ACTOR).problems == ()


def test_top_up_refuses_blocked_link(context):
    block_victim_link(context)
    with pytest.raises(ConflictError, match="new link"):
        allow_top_up(context, CLI_ACTOR, VICTIM.name)


def test_new_link_ends_block(context):
    enrollee = block_victim_link(context)
    enrollee.replace_link()
    assert list_link_alerts(context, CLI_ACTOR).blocked_enrolments == []
    assert submit_until_blocked(enrollee, VICTIM.generate_attempts(REPETITIONS, 5)) is None
    assert enrollee.state.done > REPETITIONS


def test_frozen_profile_accepts_no_entry_even_in_top_up(context):
    enrollee = Enrollee(context, VICTIM.name, VICTIM)
    allow_top_up(context, CLI_ACTOR, VICTIM.name)
    freeze_profile(context, CLI_ACTOR, VICTIM.name)
    with pytest.raises(ForbiddenError, match="suspended"):
        enrollee.send(enrollee.build_next_body())


def test_guard_stops_cmu_takeovers_and_accepts_genuine_entries(
    empty_deployment, cmu_file, tmp_path, monkeypatch
):
    header, *lines = cmu_file.read_text().splitlines()
    enrolled_lines = [
        line for index, line in enumerate(lines[: 400 * CMU_PAIR_COUNT]) if index % 400 < 200
    ]
    (enrolment_file := tmp_path / "enrolment.csv").write_text("\n".join([header, *enrolled_lines]))
    table = read_attempts([cmu_file])
    names, users_ms = table.user[::400].tolist(), table.keys_ms.reshape(51, 400, 11, 2)
    patch_training_in_process(monkeypatch)
    takeover_count = genuine_count = 0
    with open_application(empty_deployment.data_directory) as context:
        change_settings(context, CLI_ACTOR, {"training_effort": 0.25})
        import_attempts(context, CLI_ACTOR, read_attempts([enrolment_file]))
        retrain_model(context, CLI_ACTOR)
        model = context.get_state_cache().model
        for index, name in enumerate(names[:CMU_PAIR_COUNT]):
            enrollee, impostor_ms = Enrollee(context, name, None), users_ms[CMU_PAIR_COUNT + index]
            submit_until_blocked(enrollee, users_ms[index, 200:250])
            genuine_count += enrollee.state.done - 200
            enrollee.replace_link()
            submit_until_blocked(enrollee, impostor_ms[200:300])
            with context.database.read() as cursor:
                [profile] = load_profiles(cursor, model, 1, [enrollee.actor.id]).values()
            risks = score(model, profile, model.encode(impostor_ms[300:325]))
            takeover_count += np.count_nonzero(risks <= context.config.thresholds.accept) >= 19

    assert takeover_count <= 1
    assert genuine_count > 0.98 * 50 * CMU_PAIR_COUNT
