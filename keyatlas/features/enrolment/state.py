"""The progress and status of one user's enrolment."""

from dataclasses import dataclass

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.errors import NotSignedInError
from keyatlas.core.permissions import Actor
from keyatlas.features.enrolment.context import EnrolmentContext
from keyatlas.features.enrolment.notice import build_notice, compute_notice_version
from keyatlas.features.enrolment.schedule import Milestone, build_schedule
from keyatlas.features.verification.batch import get_ineligibility_reason
from model.enrolment import MIN_SCORED_ATTEMPTS
from model.maturity import Trust, describe_maturity
from store.identities import Consent, User

# Consent as an enrollee sees it. An imported user has not been asked yet.
_DISPLAYED_CONSENT: dict[str, str] = {
    Consent.IMPORTED: Consent.PENDING,
    Consent.WITHDRAWAL_PENDING: Consent.DECLINED,
}


@dataclass(frozen=True)
class EnrolmentState:
    """`done_this_sitting` goes past `sitting_size` for someone who types on without a rest.

    `suspended` is true whenever entries are refused until staff act.
    """

    user: str
    consent: str
    notice: list[str]
    done: int
    target: int
    sitting_size: int
    done_this_sitting: int
    protected: bool
    protected_from: int
    trust: Trust
    suspended: bool
    password_version: int
    notice_version: str
    withdrawal_pending: bool
    needs_new_link: bool
    schedule: list[Milestone]


def get_enrollee(config: ConfigSnapshot, actor: Actor) -> User:
    """Return the user of the enrollee `actor`. Raise `NotSignedInError` if it is gone."""
    if user := config.users.get(actor.id):
        return user
    raise NotSignedInError("This invitation has just changed. Open the link again.")


def get_target_count(config: ConfigSnapshot, user: User) -> int:
    """Return the number of repetitions that completes the enrolment, with any top-up."""
    return max(config.settings.repetitions, user.top_up_until)


def is_protected(config: ConfigSnapshot, user: User, repetition_count: int) -> bool:
    """Return whether the logins of `user` are scored, given their `repetition_count`."""
    return (
        bool(config.password)
        and repetition_count >= MIN_SCORED_ATTEMPTS
        and not get_ineligibility_reason(user)
    )


def needs_new_link(config: ConfigSnapshot, user: User) -> bool:
    """Return whether `user` withdrew after their link was issued, so that it cannot agree again."""
    link = config.invitations.get(user.id)
    # Format 1 has no `withdrawn_at`, but its withdrawals replaced the user's row.
    withdrawn_at = user.withdrawn_at or user.created_at
    return user.has_opted_out and link is not None and link.created_at < withdrawn_at


def is_enrolment_blocked(config: ConfigSnapshot, user: User) -> bool:
    """Return whether the guard has blocked the user's present link. A new link ends the block."""
    link, blocked_at = config.invitations.get(user.id), user.enrolment_blocked_at
    return bool(link and blocked_at and link.created_at <= blocked_at)


def is_enrolment_on_hold(config: ConfigSnapshot, user: User) -> bool:
    """Return whether the user's entries are rejected until staff act."""
    return user.suspended or user.frozen or is_enrolment_blocked(config, user)


def build_enrolment_state(context: EnrolmentContext, actor: Actor) -> EnrolmentState:
    """Return the enrolment state that the enrollee `actor` may see."""
    config = context.config
    user = get_enrollee(config, actor)
    repetitions = context.repetition_cache.get_repetitions(user.id)
    # Report no repetitions after a withdrawal, because a count would reveal a legal hold.
    repetition_count = 0 if user.has_opted_out else len(repetitions)
    is_unfinished = repetition_count < get_target_count(config, user)
    return EnrolmentState(
        user=config.names[user.id],
        consent=_DISPLAYED_CONSENT.get(user.consent, user.consent),
        notice=build_notice(config.settings),
        done=repetition_count,
        target=get_target_count(config, user),
        sitting_size=config.settings.sitting_size,
        done_this_sitting=0 if user.has_opted_out else repetitions.done_this_sitting,
        protected=is_protected(config, user, repetition_count),
        protected_from=MIN_SCORED_ATTEMPTS,
        trust=describe_maturity(repetition_count),
        suspended=user.suspended or (is_unfinished and is_enrolment_on_hold(config, user)),
        password_version=config.password_version,
        notice_version=compute_notice_version(config.settings),
        withdrawal_pending=user.consent == Consent.WITHDRAWAL_PENDING,
        needs_new_link=needs_new_link(config, user),
        schedule=build_schedule(get_target_count(config, user), config.settings.sitting_size),
    )
