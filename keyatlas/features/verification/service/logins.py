"""Operations that submit and read login attempts."""

from concurrent.futures import Future
from dataclasses import dataclass

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.errors import ForbiddenError
from keyatlas.core.permissions import STAFF, SUBMITTERS, Actor, operation
from keyatlas.features.verification.batch import LoginRequest
from keyatlas.features.verification.context import VerificationContext
from keyatlas.features.verification.login_view import LoginView, get_login
from keyatlas.features.verification.policy import Action, resolve_action
from keyatlas.features.verification.schemas import LoginSubmission
from store import attempts
from store.attempts import Login


@dataclass(frozen=True)
class Answer:
    """The response to an agent: no score or coordinates, which would allow hill climbing."""

    id: str
    verdict: str
    reasons: list[str]
    action: Action


@dataclass(frozen=True)
class AnswerWithScore(Answer):
    """The response to staff, with the risk score and the map coordinates."""

    score: float | None
    x: float | None
    y: float | None


@dataclass(frozen=True)
class LoginPage:
    """A page of logins. `next_before_seq` is None on the last page."""

    items: list[LoginView]
    next_before_seq: int | None


def check_bound_user(config: ConfigSnapshot, actor: Actor, name: str) -> None:
    """Raise `ForbiddenError` if `actor` is bound to a user whose name is not `name`."""
    if actor.bound_user_id is not None:
        claimed_user = config.find_user(name)
        if claimed_user is None or claimed_user.id != actor.bound_user_id:
            raise ForbiddenError("This token may submit attempts only for the user it is bound to.")


@operation(SUBMITTERS)
def submit_login(
    context: VerificationContext, actor: Actor, submission: LoginSubmission
) -> Future[Answer]:
    """Enqueue `submission`, and return a future that resolves once it is committed.

    A token bound to a user gets the same `ForbiddenError` for every other name, known or not.
    """
    if actor.bound_user_id is not None and submission.credential_id:
        raise ForbiddenError("A token that is bound to a user may not send a credential_id.")
    check_bound_user(context.config, actor, submission.user)
    future: Future[Answer] = Future()
    future.set_running_or_notify_cancel()

    def resolve_future(login_future: Future[Login]) -> None:
        if error := login_future.exception():
            future.set_exception(error)
            return
        decision = login_future.result().decision
        action = resolve_action(
            context.config, submission.application, decision.verdict, decision.reasons
        )
        fields = (submission.id, decision.verdict, decision.reasons, action)
        if actor.role in STAFF:
            future.set_result(AnswerWithScore(*fields, decision.score, decision.x, decision.y))
        else:
            future.set_result(Answer(*fields))

    context.login_queue.submit(LoginRequest(actor, submission)).add_done_callback(resolve_future)
    return future


@operation(STAFF)
def read_login(context: VerificationContext, actor: Actor, reference: str | int) -> LoginView:
    """Return the login whose client id (str) or sequence number (int) is `reference`."""
    with context.database.read() as cursor:
        login = LoginView.from_login(get_login(cursor, reference), context.config)
    context.timing_access.record_logins(actor, [login])
    return login


@operation(STAFF)
def list_logins(
    context: VerificationContext,
    actor: Actor,
    *,
    user: str | None = None,
    verdicts: tuple[str, ...] = (),
    before_seq: int | None = None,
    limit: int = 100,
) -> LoginPage:
    """Return up to `limit` logins, newest first. An unknown `user` gives an empty page."""
    config = context.config
    claimed_user = None if user is None else config.find_user(user)
    if user is not None and claimed_user is None:
        return LoginPage([], None)
    with context.database.read() as cursor:
        logins = attempts.list_latest_logins(
            cursor,
            limit + 1,
            user_id=claimed_user.id if claimed_user else None,
            before_seq=before_seq,
            verdicts=verdicts,
        )
    items = [LoginView.from_login(login, config) for login in logins[:limit]]
    context.timing_access.record_logins(actor, items)
    return LoginPage(items, items[-1].seq if len(logins) > limit else None)
