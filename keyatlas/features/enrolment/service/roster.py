"""Operations that list users with their enrolment progress."""

from bisect import bisect_right
from collections.abc import Container, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.names import normalise_name
from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.features.enrolment.context import EnrolmentContext
from keyatlas.features.enrolment.repetitions import get_typing_time
from keyatlas.features.enrolment.service.invitations import get_linked_user_ids
from keyatlas.features.enrolment.state import get_target_count, is_enrolment_blocked, is_protected
from model.enrolment import MIN_SCORED_ATTEMPTS
from model.maturity import Trust, describe_maturity
from store import credentials, enrolments
from store.enrolments import AttemptMetadata
from store.identities import Consent, User
from store.profile_log import ProfileSize


class Stage(StrEnum):
    """How far a user is from having their logins scored."""

    INVITED = "invited"
    ENROLLING = "enrolling"
    PROTECTED = "protected"
    PROTECTED_BY_OWN_PASSWORD = "protected by own password"
    SUSPENDED = "suspended"
    WITHDRAWAL_PENDING = "withdrawal pending"
    EXEMPT = "exempt"


@dataclass(frozen=True)
class Person:
    """A user's enrolment status. `stuck` is true if the enrolment guard has blocked their link."""

    name: str
    aliases: tuple[str, ...]
    stage: Stage
    consent: str
    done: int
    target: int
    trust: Trust
    last_enrolled_at: datetime | None
    has_link: bool
    confirmed: bool
    suspended: bool
    frozen: bool
    legal_hold: bool
    stuck: bool

    @property
    def awaits_confirmation(self) -> bool:
        """Whether the user has a profile that no administrator has confirmed."""
        return self.stage == Stage.PROTECTED and not self.confirmed

    @property
    def notes(self) -> list[str]:
        """Labels of the conditions that need an administrator's attention."""
        conditions = {
            "enrolment blocked": self.stuck,
            "to confirm": self.awaits_confirmation,
            "frozen": self.frozen,
            "legal hold": self.legal_hold,
            "timings still held": self.stage == Stage.EXEMPT and self.done > 0,
            "no link": self.stage in (Stage.INVITED, Stage.ENROLLING) and not self.has_link,
        }
        return [note for note, applies in conditions.items() if applies]


@dataclass(frozen=True)
class Sitting:
    """A group of repetitions typed without a long gap, or imported as one."""

    number: int
    started_at: datetime
    repetitions: int
    devices: tuple[str, ...]
    recorders: tuple[str, ...]


@dataclass(frozen=True)
class PersonDetail(Person):
    """A user's enrolment status, with their sittings and the count of learned logins."""

    sittings: list[Sitting]
    learned_logins: int


@operation(STAFF)
def list_people(
    context: EnrolmentContext, actor: Actor, *, after: str = "", limit: int | None = None
) -> list[Person]:
    """Return up to `limit` users in name order, starting after the name `after`."""
    config, sizes = context.config, context.enrolment_counts.get_sizes()
    linked_ids = get_linked_user_ids(config)
    with context.database.read() as cursor:
        own_password_ids = credentials.get_protected_user_ids(cursor, MIN_SCORED_ATTEMPTS)
    start = bisect_right(config.users_by_name, normalise_name(after), key=lambda entry: entry[0])
    return [
        _build_person(config, user, sizes.get(user.id, ProfileSize()), linked_ids, own_password_ids)
        for _, user in config.users_by_name[start:][:limit]
    ]


@operation(STAFF)
def read_person(context: EnrolmentContext, actor: Actor, name: str) -> PersonDetail:
    """Return the details of the user with this name or alias."""
    config = context.config
    user = config.get_user(name)
    with context.database.read() as cursor:
        enrolled_seqs, learned_seqs = enrolments.get_profile_attempt_seqs(cursor, user.id)
        repetitions = enrolments.list_attempt_metadata(
            cursor, enrolled_seqs, config.password_version
        )
        own_password_ids = credentials.get_protected_user_ids(cursor, MIN_SCORED_ATTEMPTS)
    size = ProfileSize(
        len(repetitions), last_enrolled_at=repetitions[-1].received_at if repetitions else None
    )
    linked_ids = get_linked_user_ids(config)
    person = _build_person(config, user, size, linked_ids, own_password_ids)
    learned_logins = sum(seq > repetitions[0].seq for seq in learned_seqs) if repetitions else 0
    return PersonDetail(
        **vars(person), sittings=_group_sittings(repetitions), learned_logins=learned_logins
    )


@operation(STAFF)
def list_protected_names(context: EnrolmentContext, actor: Actor) -> list[str]:
    """Return the names of the users whose fixed-password logins are scored, in name order."""
    return [
        person.name for person in list_people(context, actor) if person.stage == Stage.PROTECTED
    ]


def _build_person(
    config: ConfigSnapshot,
    user: User,
    size: ProfileSize,
    linked_ids: Container[str | None],
    own_password_ids: Container[str],
) -> Person:
    return Person(
        name=config.names[user.id],
        aliases=config.aliases.get(user.id, ()),
        stage=_get_stage(config, user, size.enrolled, user.id in own_password_ids),
        consent=user.consent,
        done=size.enrolled,
        target=get_target_count(config, user),
        trust=describe_maturity(size.enrolled),
        last_enrolled_at=size.last_enrolled_at,
        has_link=user.id in linked_ids,
        confirmed=user.confirmed,
        suspended=user.suspended,
        frozen=user.frozen,
        legal_hold=user.legal_hold,
        stuck=is_enrolment_blocked(config, user),
    )


def _get_stage(
    config: ConfigSnapshot, user: User, repetition_count: int, has_own_profile: bool
) -> Stage:
    if user.consent == Consent.DECLINED:
        return Stage.EXEMPT
    if user.consent == Consent.WITHDRAWAL_PENDING:
        return Stage.WITHDRAWAL_PENDING
    if user.suspended:
        return Stage.SUSPENDED
    if user.consent == Consent.PENDING:
        return Stage.INVITED
    if is_protected(config, user, repetition_count):
        return Stage.PROTECTED
    return Stage.PROTECTED_BY_OWN_PASSWORD if has_own_profile else Stage.ENROLLING


def _group_sittings(repetitions: Sequence[AttemptMetadata]) -> list[Sitting]:
    attempts_by_sitting: dict[int, list[AttemptMetadata]] = {}
    for attempt in repetitions:
        attempts_by_sitting.setdefault(attempt.sitting or 0, []).append(attempt)
    return [
        Sitting(
            number=number,
            started_at=get_typing_time(attempts[0]),
            repetitions=len(attempts),
            devices=tuple(dict.fromkeys(attempt.device for attempt in attempts if attempt.device)),
            recorders=tuple(
                dict.fromkeys(attempt.recorder for attempt in attempts if attempt.recorder)
            ),
        )
        for number, attempts in attempts_by_sitting.items()
    ]
