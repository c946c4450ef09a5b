"""The operation that searches login attempts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.core.validation import check_period
from keyatlas.features.review import schemas
from keyatlas.features.review.context import ReviewContext
from keyatlas.features.review.schemas import CaseView
from keyatlas.features.review.service.cases import open_case_snapshot
from keyatlas.features.review.states import STATES, validate_states
from keyatlas.features.verification.login_view import LoginView
from model.verdict import Verdict
from store import login_search
from store.login_search import NO_CASE, LoginFilter

VERDICTS = tuple(verdict.value for verdict in Verdict)
REVIEW_STATES = (*STATES, NO_CASE)


@dataclass(frozen=True)
class SearchHit:
    login: LoginView
    case: CaseView | None
    path: str


@dataclass(frozen=True)
class SearchResults:
    items: list[SearchHit]
    next_before_seq: int | None


@operation(STAFF)
def search_logins(
    context: ReviewContext,
    actor: Actor,
    *,
    user: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    verdicts: Sequence[str] = (),
    states: Sequence[str] = (),
    source: str | None = None,
    device: str | None = None,
    application: str | None = None,
    before_seq: int | None = None,
    limit: int = 100,
) -> SearchResults:
    """Return one page of matching attempts, newest first.

    `source`, `device` and `application` match by case-insensitive prefix.
    """
    if unknown := set(verdicts) - set(VERDICTS):
        raise InvalidInputError(
            f"The verdict {min(unknown)!r} is not one of {', '.join(VERDICTS)}."
        )
    check_period(start, end)
    config = context.config
    user_id = config.get_user(user).id if user else None
    states = validate_states(states, REVIEW_STATES)
    login_filter = LoginFilter(user_id, start, end, verdicts, states, source, device, application)
    next_seq = context.last_login_seq + 1
    with open_case_snapshot(context) as cursor:
        found = login_search.find_logins(
            cursor, login_filter, limit + 1, min(before_seq or next_seq, next_seq)
        )
        logins = [LoginView.from_login(login, config) for login in found[:limit]]
        cases = schemas.load_cases_by_attempt(cursor, config, [login.seq for login in logins])
    context.timing_access.record_logins(actor, logins)
    items = [
        SearchHit(login, cases.get(login.seq), schemas.format_attempt_path(login.seq))
        for login in logins
    ]
    return SearchResults(items, logins[-1].seq if len(found) > limit else None)
