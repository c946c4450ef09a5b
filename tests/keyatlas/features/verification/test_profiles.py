from keyatlas.core.clock import get_utc_now
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.enrolment.service.roster import read_person
from keyatlas.features.verification.service.profiles import freeze_profile, roll_back_profile
from tests.support.logins import send_login_body
from tests.support.typists import ENROLLED, build_typical_body

GENUINE = ENROLLED[0]


def count_learned_after_logins(context, repetitions):
    for repetition in repetitions:
        send_login_body(context, build_typical_body(GENUINE, repetition))
    return read_person(context, CLI_ACTOR, GENUINE.name).learned_logins


def test_freeze_profile_stops_adaptation_until_unfrozen(context):
    freeze_profile(context, CLI_ACTOR, GENUINE.name)
    assert count_learned_after_logins(context, range(2)) == 0
    freeze_profile(context, CLI_ACTOR, GENUINE.name, frozen=False)
    assert count_learned_after_logins(context, range(2, 5)) > 0


def test_roll_back_profile_retracts_only_logins_since_time(context):
    early_count, since = count_learned_after_logins(context, range(3)), get_utc_now()
    late_count = count_learned_after_logins(context, range(3, 6)) - early_count
    assert min(early_count, late_count) > 0

    assert roll_back_profile(context, CLI_ACTOR, GENUINE.name, since) == late_count
    assert read_person(context, CLI_ACTOR, GENUINE.name).learned_logins == early_count


def test_roll_back_profile_without_time_keeps_only_enrolment(context):
    learned_count = count_learned_after_logins(context, range(3))
    assert roll_back_profile(context, CLI_ACTOR, GENUINE.name, None) == learned_count > 0
    person = read_person(context, CLI_ACTOR, GENUINE.name)
    assert (person.learned_logins, person.done) == (0, 200)
