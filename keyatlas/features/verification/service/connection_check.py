"""The connection check: whether logins arrive, and why some are unscored."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.features.verification.context import VerificationContext
from keyatlas.features.verification.login_view import LoginView
from keyatlas.features.verification.reasons import REASON_DESCRIPTIONS, Problem, Reason
from model.verdict import Verdict
from store import attempts
from store.activity import list_latest_decisions

MAX_CHECKED_ATTEMPTS = 2000
MAX_LISTED_ATTEMPTS = 50

REMEDIES: dict[str, str] = {
    Problem.PASTED: "Ask the person to type it.",
    Problem.AUTOFILLED: "Keep password managers off the fixed password's field.",
    Problem.IME: "A physical keyboard is needed, with the input method off.",
    Problem.COARSE_CLOCK: "Turn off fingerprinting protection for the site, or use the agent.",
    Problem.MISSING: "Check that the login page loads recorder.js and passes its field on.",
    Problem.MISTYPED: "Have the login form ask again.",
    Problem.PROMPT_ABANDONED: "Ask the person whether it was them who closed the prompt.",
    Problem.UNRELIABLE_CLOCK: "Have the login form ask again. Firefox does this on a busy machine.",
    Reason.UNKNOWN_USER: "Invite them, or add the spelling that the site sends as an alias.",
    Reason.EXEMPT: "Nothing: this is their choice.",
    Reason.WITHDRAWAL_PENDING: "Check with the person, then approve it on the Privacy page.",
    Reason.NO_CONSENT: "Remind them to open their invitation link.",
    Reason.SUSPENDED: "Resume them if the suspension is over.",
    Reason.WRONG_KEY_COUNT: "Give the recorder this monitor's password and its Return setting.",
    Reason.STILL_ENROLLING: "Remind them to finish their first sitting.",
    Reason.NO_MODEL: "Set the password with `keyatlas init`, and enrol someone.",
    Reason.MODEL_DAMAGED: "Run `keyatlas train`.",
}


@dataclass(frozen=True)
class Cause:
    """A reason for unscored logins, with its count, description and remedy."""

    reason: str
    count: int
    sentence: str
    remedy: str


@dataclass(frozen=True)
class ConnectionCheck:
    """The latest `logins` logins. `causes` is most frequent first, `unscored` newest first."""

    logins: int
    last_login_at: datetime | None
    causes: list[Cause]
    unscored: list[LoginView]

    @property
    def headline(self) -> str:
        """A one-sentence summary for users."""
        if not self.logins:
            return "No login has arrived yet."
        unscored_count = sum(cause.count for cause in self.causes)
        return f"Recent logins that could not be scored: {unscored_count:,} of {self.logins:,}."


@operation(STAFF)
def check_connection(context: VerificationContext, actor: Actor) -> ConnectionCheck:
    """Return the causes of unscored logins among the latest `MAX_CHECKED_ATTEMPTS`."""
    with context.database.read() as cursor:
        decisions = list_latest_decisions(cursor, context.last_login_seq, MAX_CHECKED_ATTEMPTS)
        unscored = [decision for decision in decisions if decision.verdict == Verdict.UNSCORED]
        listed_logins = attempts.join_attempts(cursor, unscored[:MAX_LISTED_ATTEMPTS])
    counts = Counter(decision.reasons[0] for decision in unscored)
    return ConnectionCheck(
        logins=len(decisions),
        last_login_at=decisions[0].decided_at if decisions else None,
        causes=[
            Cause(reason, count, REASON_DESCRIPTIONS.get(reason, reason), REMEDIES.get(reason, ""))
            for reason, count in counts.most_common()
        ],
        unscored=[LoginView.from_login(login, context.config) for login in listed_logins],
    )
