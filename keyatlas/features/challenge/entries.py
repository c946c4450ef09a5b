"""Converts the recorder's hidden field to a login submission, and decides whether to retry."""

from pydantic import BaseModel, StrictBool, ValidationError

from keyatlas.core.identifiers import compute_digest
from keyatlas.features.verification.policy import Action
from keyatlas.features.verification.reasons import Problem
from keyatlas.features.verification.schemas import Keys, Label, LoginSubmission
from keyatlas.features.verification.service.logins import Answer
from model.verdict import Verdict

MAX_ENTRY_COUNT = 3
# Typing the password again can give timings after these, but not after the other problems.
RETRYABLE_PROBLEMS = frozenset(
    {Problem.MISTYPED, Problem.PASTED, Problem.AUTOFILLED, Problem.UNRELIABLE_CLOCK}
)


class _RecorderField(BaseModel):
    """The only fields that are taken from the browser. Any other is ignored."""

    keys: Keys | None = None
    problem: Problem | None = None
    without_return: StrictBool = False
    device: Label | None = None


def build_submission(
    field_json: str, *, user: str, session: str, application: str | None, source: str | None = None
) -> LoginSubmission:
    """Return the submission for the hidden field's `field_json`. An invalid one is `missing`.

    The id is a digest of `session` and `field_json`, so a double click is one attempt.
    """
    try:
        field = _RecorderField.model_validate_json(field_json)
    except ValidationError:
        field = _RecorderField()
    if field.keys is None and field.problem is None:
        field.problem = Problem.MISSING
    return LoginSubmission(
        id=compute_digest(session, field_json).hex,
        user=user,
        session=session,
        application=application,
        source=source,
        recorder="browser",
        **field.model_dump(),
    )


def should_retry(answer: Answer, entry_count: int, *, is_enforced: bool) -> bool:
    """Return whether to ask for another entry after `entry_count` of them.

    In monitor mode every action is `allow`, so there the verdict alone decides.
    """
    if entry_count >= MAX_ENTRY_COUNT or (is_enforced and answer.action == Action.ALLOW):
        return False
    return answer.verdict == Verdict.UNCERTAIN or not RETRYABLE_PROBLEMS.isdisjoint(answer.reasons)
