"""Operations that take a proxy's authenticated user through consent, typing and step-up."""

from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

from keyatlas.core.errors import ConflictError, ForbiddenError
from keyatlas.core.identifiers import generate_id
from keyatlas.core.permissions import APPLICATIONS, Actor, operation
from keyatlas.features.challenge.entries import build_submission, should_retry
from keyatlas.features.privacy.context import PrivacyContext
from keyatlas.features.privacy.service.consent import record_login_consent
from keyatlas.features.review.service.confirmations import confirm_attempt
from keyatlas.features.verification.batch import get_ineligibility_reason
from keyatlas.features.verification.policy import Action, Policy, resolve_action
from keyatlas.features.verification.reasons import Reason
from keyatlas.features.verification.service.logins import Answer, submit_login
from model.verdict import Verdict

CONSENT_REASONS = frozenset({Reason.UNKNOWN_USER, Reason.NO_CONSENT})


@dataclass(frozen=True)
class ProxyLogin:
    """A login of `user`, whom the proxy has authenticated, from the address `source`."""

    user: str
    policy: Policy
    source: str | None = None

    @property
    def consent_needs_step_up(self) -> bool:
        """Whether only a user who passed the second factor may answer the notice."""
        return self.policy.is_enforced and self.policy.proxy_step_up


class Step(Enum):
    """What the browser is shown next."""

    CONSENT = auto()
    PROMPT = auto()
    STEP_UP = auto()
    PASS = auto()
    DENY = auto()


@dataclass(frozen=True)
class LoginProgress:
    """The next step, and the answer that led to it if an attempt was submitted."""

    step: Step
    answer: Answer | None = None


@operation(APPLICATIONS)
def begin_login(context: PrivacyContext, actor: Actor, login: ProxyLogin) -> LoginProgress:
    """Return the first step. A user whose timings may not be stored is not asked to type."""
    if needs_consent(context, actor, login):
        return LoginProgress(Step.CONSENT)
    if get_ineligibility_reason(context.config.find_user(login.user)) is None:
        return LoginProgress(Step.PROMPT)
    return submit_entry(context, actor, login, "", session=generate_id(), entry_count=1)


@operation(APPLICATIONS)
def needs_consent(context: PrivacyContext, actor: Actor, login: ProxyLogin) -> bool:
    """Return whether the user has yet to answer the notice, and the policy admits such users."""
    reason = get_ineligibility_reason(context.config.find_user(login.user))
    if reason is None or reason not in CONSENT_REASONS:
        return False
    application = login.policy.application
    return resolve_action(context.config, application, Verdict.UNSCORED, [reason]) != Action.DENY


@operation(APPLICATIONS)
def answer_notice(
    context: PrivacyContext,
    actor: Actor,
    login: ProxyLogin,
    *,
    given: bool,
    notice_version: str,
    is_stepped_up: bool,
) -> None:
    """Record the user's first answer to the notice, and ignore any later one.

    Otherwise an impostor could withdraw an enrolled user's consent instead of typing.
    """
    if login.consent_needs_step_up and not is_stepped_up:
        raise ForbiddenError("The notice can be answered only after the second factor.")
    if needs_consent(context, actor, login):
        record_login_consent(context, actor, login.user, given=given, notice_version=notice_version)


@operation(APPLICATIONS)
def submit_entry(
    context: PrivacyContext,
    actor: Actor,
    login: ProxyLogin,
    field_json: str,
    *,
    session: str,
    entry_count: int,
) -> LoginProgress:
    """Submit the session's entry number `entry_count`, and return the next step.

    An enrolling user's entry is confirmed by the strongest factor that the proxy has: its second
    factor, or else the authentication that it has already done.
    """
    policy = login.policy
    submission = build_submission(
        field_json,
        user=login.user,
        session=session,
        application=policy.application,
        source=login.source,
    )
    answer = submit_login(context, actor, submission).result()
    if should_retry(answer, entry_count, is_enforced=policy.is_enforced):
        return LoginProgress(Step.PROMPT, answer)
    if answer.action == Action.DENY:
        return LoginProgress(Step.DENY, answer)
    is_enrolling = Reason.STILL_ENROLLING in answer.reasons
    if policy.proxy_step_up and (is_enrolling or answer.action == Action.STEP_UP):
        return LoginProgress(Step.STEP_UP, answer)
    if is_enrolling:
        confirm_entry(context, actor, answer.id)
    is_allowed = is_enrolling or answer.action == Action.ALLOW
    return LoginProgress(Step.PASS if is_allowed else Step.DENY, answer)


@operation(APPLICATIONS)
def confirm_entry(context: PrivacyContext, actor: Actor, attempt_id: str) -> None:
    """Enrol or adapt the profile with `attempt_id`, unless it has no usable timings."""
    with suppress(ConflictError):
        confirm_attempt(context, actor, attempt_id)
