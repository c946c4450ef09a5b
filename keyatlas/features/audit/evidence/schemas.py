"""The query and the results of an evidence listing or export."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from keyatlas.features.audit.uptime import Downtime
from keyatlas.features.review.schemas import CaseView, SnoozeView, StepView
from keyatlas.features.verification.login_view import LoginView

DOWNTIME_SENTENCES: dict[str, str] = {
    Downtime.NOT_STARTED: "The server had not been started yet.",
    Downtime.STOPPED: "The server was stopped.",
    Downtime.CRASHED: "The server ended without warning, or its data was restored from a backup.",
    Downtime.STALLED: "The server was silent: the machine slept, or nothing could be written.",
}
STATE_TITLES = {
    "open": "Not reviewed",
    "snoozed": "Snoozed, not reviewed",
    "impostor": "Impostor",
    "genuine": "Genuine",
    "dismissed": "Dismissed",
}


@dataclass(frozen=True)
class EvidenceQuery:
    """The period includes `start` and leaves out `end`. The same seed draws the same sample."""

    start: datetime
    end: datetime
    zone: str = "UTC"
    user: str | None = None
    reviewer: str | None = None
    states: tuple[str, ...] = ()
    causes: tuple[str, ...] = ()
    sample_size: int = 25
    seed: int = 0

    def format_time(self, time: datetime | None) -> str:
        """Return `time` in the query's zone, or an empty string for None."""
        return f"{time.astimezone(ZoneInfo(self.zone)):%Y-%m-%d %H:%M:%S %Z}" if time else ""

    def describe_filters(self) -> dict[str, str]:
        """Return the display text of each filter, by its label."""
        return {
            "User": self.user or "everyone",
            "Reviewer": self.reviewer or "anyone, or nobody",
            "Outcome": ", ".join(STATE_TITLES[state] for state in self.states) or "any, or none",
            "Cause": ", ".join(self.causes) or "any",
        }


@dataclass(frozen=True)
class EvidenceTotals:
    """`logins` are by verdict, for the period and user. The rest count the cases that match."""

    logins: dict[str, int]
    by_state: dict[str, int]
    by_cause: dict[str, int]
    by_reviewer: dict[str, int]
    tries: int
    median_wait_s: float | None
    longest_wait_s: float | None

    @property
    def cases(self) -> int:
        return sum(self.by_state.values())

    @property
    def unreviewed(self) -> int:
        return self.by_state["open"] + self.by_state["snoozed"]


@dataclass(frozen=True)
class OutageView:
    """An outage, clipped to the query's period."""

    began_at: datetime
    ended_at: datetime
    sentence: str

    @property
    def seconds(self) -> float:
        return (self.ended_at - self.began_at).total_seconds()


@dataclass(frozen=True)
class EvidenceOverview:
    """`head` is where the audit trail ended when this was read."""

    query: EvidenceQuery
    read_at: datetime
    kept_since: datetime
    head: str
    totals: EvidenceTotals
    cases: list[CaseView]
    outages: list[OutageView]
    snoozes: list[SnoozeView]


@dataclass(frozen=True)
class AttemptEvidence:
    """One attempt, with what it was judged by. `case` is None for most sampled ones."""

    login: LoginView
    case: CaseView | None
    model: int | None
    accept_up_to: float | None
    flag_above: float | None
    profile_position: int | None
    # Set in place of `model` if the pretrained comparator scored the attempt.
    comparator_version: int | None


@dataclass(frozen=True)
class EvidenceBundle:
    """All that goes into an export. `attempts` and `steps` are by case."""

    overview: EvidenceOverview
    attempts: dict[int, list[AttemptEvidence]]
    steps: dict[int, list[StepView]]
    sample: list[AttemptEvidence]
    made_by: str
    site_url: str
    from_demo: bool
