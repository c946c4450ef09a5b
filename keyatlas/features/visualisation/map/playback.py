"""The logins of a past period, projected onto the current map."""

from dataclasses import dataclass
from datetime import datetime

from keyatlas.features.verification.batch import get_ineligibility_reason
from keyatlas.features.verification.context import VerificationContext
from keyatlas.features.visualisation.map.login_positions import project_logins
from keyatlas.features.visualisation.map.outline_cache import OutlineCache
from keyatlas.features.visualisation.map.schemas import MapPoint
from model.verdict import Verdict
from store.activity import sample_logins

# Each verdict is sampled separately, so that a busy period drops accepted logins before flagged
# ones.
MAX_LOGINS_BY_VERDICT = {Verdict.ACCEPTED: 1500, Verdict.UNCERTAIN: 500, Verdict.FLAGGED: 1000}


@dataclass(frozen=True)
class PlaybackEvent:
    """One login's decision time and map point."""

    at: datetime
    point: MapPoint


@dataclass(frozen=True)
class Playback:
    """A sample of the logins decided from `start` to `end`."""

    start: datetime
    end: datetime
    moments: list[PlaybackEvent]  # oldest first
    totals: dict[str, int]  # by verdict, before sampling


def build_playback(
    context: VerificationContext,
    outlines: OutlineCache,
    start: datetime,
    end: datetime,
    user_id: str | None,
) -> Playback:
    """Return the period's logins: those that claimed `user_id`, or all if it is None."""
    config = context.config
    logins, totals = [], {}
    with context.database.read() as cursor:
        for verdict, limit in MAX_LOGINS_BY_VERDICT.items():
            totals[verdict.value], sample = sample_logins(
                cursor, limit, [verdict], user_id=user_id, start=start, end=end
            )
            logins += sample
    logins.sort(key=lambda login: login.decision.decided_at)
    moments = []
    for projected in project_logins(context, logins):
        decision = projected.login.decision
        claimed_id = decision.user_id or ""
        if projected.position and not get_ineligibility_reason(config.users.get(claimed_id)):
            point = MapPoint(
                decision.seq,
                *projected.position,
                kind=decision.verdict,  # type: ignore[arg-type]
                cluster=claimed_id,
                inside=outlines.is_false_neighbour(decision),
                label=f"{config.names[claimed_id]}: {decision.verdict}",
            )
            moments.append(PlaybackEvent(decision.decided_at, point))
    return Playback(start, end, moments, totals)
