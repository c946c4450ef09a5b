"""The operation that applies another false match rate to last week's stored scores."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from keyatlas.core.clock import get_utc_now
from keyatlas.core.context import create_thresholds_version
from keyatlas.core.errors import InvalidInputError
from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.features.review.context import ReviewContext
from keyatlas.features.review.service.cases import open_case_snapshot
from store import login_search
from store.login_search import VerdictCounts

PREVIEW_WINDOW = timedelta(days=7)


@dataclass(frozen=True)
class ThresholdPreview:
    since: datetime
    present_rate: float
    present: VerdictCounts
    proposed_rate: float
    proposed: VerdictCounts

    @property
    def scored_count(self) -> int:
        return self.present.accepted + self.present.uncertain + self.present.flagged


@operation(STAFF)
def preview_threshold(
    context: ReviewContext, actor: Actor, false_match_rate: float
) -> ThresholdPreview:
    """Return last week's verdict counts at the current rate and at `false_match_rate`.

    Both use the stored scores: the retries that another verdict would have caused are unknown.
    """
    present = context.config.thresholds
    try:
        proposed = create_thresholds_version(present.version + 1, false_match_rate)
    except ValueError as error:
        raise InvalidInputError(str(error)) from error
    since = get_utc_now() - PREVIEW_WINDOW
    with open_case_snapshot(context) as cursor:
        levels = [(each.accept, each.flag) for each in (present, proposed)]
        before, after = login_search.count_verdicts_at_thresholds(cursor, since, levels)
    return ThresholdPreview(since, present.false_match_rate, before, false_match_rate, after)
