"""The operations behind the Live page and the wall. The `wall` role gets nothing identifying."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from keyatlas.core.clock import get_utc_now
from keyatlas.core.demo_marker import Scoreboard, parse_demo_typist
from keyatlas.core.permissions import STAFF, WATCHERS, Actor, operation
from keyatlas.features.verification.service.devices import AgentStatus, list_agent_statuses
from keyatlas.features.visualisation.context import VisualisationContext
from keyatlas.features.visualisation.live.recent_logins import (
    VerdictCounts,
)
from keyatlas.features.visualisation.map.login_positions import ProjectedLogin
from keyatlas.features.visualisation.map.schemas import Atlas

Span = Literal["10m", "1h", "24h"]
# (step_s, step_count) by span.
STEPS_BY_SPAN: dict[Span, tuple[int, int]] = {"10m": (10, 60), "1h": (60, 60), "24h": (1800, 48)}
MAX_LISTED_AGENTS = 50


@dataclass(frozen=True)
class LiveAttempt:
    """One login. `user`, `score`, `application` and `source` are null for a wall."""

    seq: int
    received_at: datetime
    verdict: str
    reasons: list[str]
    # The claimed user's cluster.
    cluster: str | None
    x: float | None
    y: float | None
    false_neighbour: bool
    by_earlier_model: bool
    # In a demo, the true typist: "owner", "colleague", "stranger" or "machine".
    typed_by: str | None
    user: str | None = None
    # The risk that decided the verdict, as in searches, evidence and feeds.
    score: float | None = None
    application: str | None = None
    source: str | None = None


@dataclass(frozen=True)
class LiveUpdates:
    """With an `atlas`, `attempts` replace all earlier ones. Without one, they are appended."""

    view: str
    last_seq: int
    attempts: list[LiveAttempt]
    atlas: Atlas | None


@dataclass(frozen=True)
class LiveSummary:
    """Verdict counts over time, and the state of the model and the agents."""

    now: datetime
    step_s: int
    counts: list[VerdictCounts]
    people: int
    has_model: bool
    training: str | None
    agents_by_state: dict[str, int]
    # Silent agents first. Empty for a wall, because a device is often named after its user.
    agents: list[AgentStatus]
    demo: Scoreboard | None


@operation(WATCHERS)
def read_atlas(context: VisualisationContext, actor: Actor) -> Atlas:
    """Return the users' outlines, with names only for staff roles."""
    return context.atlases.get_atlas(named=actor.role in STAFF)


@operation(WATCHERS)
def get_last_login_seq(context: VisualisationContext, actor: Actor) -> int:
    """Return the seq of the latest login, without reading the database."""
    return context.last_login_seq


@operation(WATCHERS)
def read_updates(
    context: VisualisationContext, actor: Actor, view: str = "", after_seq: int = 0
) -> LiveUpdates:
    """Return what changed since the response whose `view` and `last_seq` are passed back."""
    current = context.atlases.get_view_key()
    atlas = None if view == current else read_atlas(context, actor)
    last_seq = context.last_login_seq
    projected = context.recent_logins.list_logins_after(0 if atlas else after_seq)
    attempts = [_build_live_attempt(context, actor, each) for each in projected]
    return LiveUpdates(current, max([last_seq, *(each.seq for each in attempts)]), attempts, atlas)


@operation(WATCHERS)
def read_summary(context: VisualisationContext, actor: Actor, span: Span = "1h") -> LiveSummary:
    """Return the verdict counts over `span`, with the training and agent states."""
    step_s, step_count = STEPS_BY_SPAN[span]
    agents = sorted(list_agent_statuses(context), key=lambda agent: agent.state != "silent")
    return LiveSummary(
        now=get_utc_now(),
        step_s=step_s,
        counts=context.recent_logins.count_verdicts(step_s, step_count),
        people=len(context.config.users),
        has_model=context.config.model is not None,
        training=context.get_training_status().stage,
        agents_by_state=dict(Counter(agent.state for agent in agents)),
        agents=agents[:MAX_LISTED_AGENTS] if actor.role in STAFF else [],
        demo=context.demo.get_scoreboard(),
    )


def _build_live_attempt(
    context: VisualisationContext, actor: Actor, projected: ProjectedLogin
) -> LiveAttempt:
    config, attempt, decision = context.config, projected.login.attempt, projected.login.decision
    x, y = projected.position or (None, None)
    current_model_id = config.model.id if config.model else None
    anonymous = LiveAttempt(
        seq=attempt.seq,
        received_at=attempt.received_at,
        verdict=decision.verdict,
        reasons=decision.reasons,
        cluster=attempt.user_id,
        x=x,
        y=y,
        false_neighbour=context.outlines.is_false_neighbour(decision),
        by_earlier_model=decision.model_id not in (None, current_model_id),
        typed_by=parse_demo_typist(attempt.id) if context.demo.state else None,
    )
    if actor.role not in STAFF:
        return anonymous
    return replace(
        anonymous,
        user=config.names.get(attempt.user_id or ""),
        score=decision.judged_score,
        application=attempt.application,
        source=attempt.source,
    )


@operation(STAFF)
def read_scoreboard(context: VisualisationContext, actor: Actor) -> Scoreboard | None:
    """Return the demo's verdict counts by true typist, or None outside a demo."""
    return context.demo.get_scoreboard()
