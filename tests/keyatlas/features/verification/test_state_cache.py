import numpy as np
import pytest

from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.enrolment.service.users import discard_sitting
from keyatlas.features.verification.state_cache import UserStateCache
from model.profile import (
    MAX_TEMPLATE_SIZE,
    RENORMALISATION_INTERVAL,
    build_profile,
    build_profile_from_log,
    score,
)
from tests.support.typists import ENROLLED, IMPOSTORS, REPETITIONS

GENUINE = ENROLLED[0]


def test_build_profile_from_log_matches_profile_of_all_attempts(context):
    model = context.get_state_cache().model
    keys_ms = GENUINE.generate_attempts(0, 5 * MAX_TEMPLATE_SIZE)
    probes = model.encode(
        np.concatenate([GENUINE.generate_attempts(900, 5), IMPOSTORS[0].generate_attempts(0, 5)])
    )
    boundaries = (
        1,
        RENORMALISATION_INTERVAL,
        MAX_TEMPLATE_SIZE,
        MAX_TEMPLATE_SIZE + RENORMALISATION_INTERVAL,
        3 * MAX_TEMPLATE_SIZE,
    )
    for enrolled_count in (20, MAX_TEMPLATE_SIZE + 7):
        for learned_count in [
            boundary + offset for boundary in boundaries for offset in (-1, 0, 1)
        ]:
            samples_ms = keys_ms[: enrolled_count + learned_count]
            full_profile = build_profile(
                model,
                model.encode(samples_ms[:enrolled_count]),
                model.encode(samples_ms[enrolled_count:]),
            )
            log_profile = build_profile_from_log(
                model, samples_ms, np.arange(len(samples_ms)) >= enrolled_count
            )
            assert (log_profile.enrolled_count, log_profile.learned_count) == (
                enrolled_count,
                learned_count,
            )
            expected = pytest.approx(score(model, full_profile, probes), abs=1e-3)
            assert score(model, log_profile, probes) == expected


def test_get_profiles_reuses_cached_profile(context):
    cache = context.get_state_cache()
    user_id = context.config.get_user(GENUINE.name).id
    with context.database.read() as cursor:
        cached_profile = cache.get_state(cursor, user_id).profile
        assert cache.get_profiles(cursor, [user_id, "nobody"])[user_id] is cached_profile


def test_get_profiles_rebuilds_profile_after_log_advances(context):
    # The context does not own this cache, so it never invalidates it.
    cache = UserStateCache(context.data_directory, context.config.password, context.config.model)
    user_id = context.config.get_user(GENUINE.name).id
    with context.database.read() as cursor:
        cache.get_state(cursor, user_id)
    discard_sitting(context, CLI_ACTOR, GENUINE.name, 1)
    with context.database.read() as cursor:
        assert cache.get_profiles(cursor, [user_id])[user_id].enrolled_count < REPETITIONS
