"""Cases, reviews and snoozes with names in place of ids, for pages, routes and reports."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.validation import MAX_SEQ
from keyatlas.features.review.labels import INCIDENT_TITLES, describe_profile_update
from keyatlas.features.review.snooze_index import SnoozeIndex
from store.database import Cursor
from store.review import case_states, cases, reviews
from store.review.case_states import CaseFilter, CaseState
from store.review.cases import Cause, Incident, IncidentKind
from store.review.reviews import Review

ERASED_LABEL = "(erased)"
ALL_TIME = (datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC))


def format_session_path(seq: int) -> str:
    """Return the dashboard path of the case or session `seq`."""
    return f"/review?session={seq}"


def format_attempt_path(seq: int) -> str:
    """Return the dashboard path of the attempt `seq`."""
    return f"/review?attempt={seq}"


def format_rederivation_path(seq: int) -> str:
    """Return the dashboard path that re-derives the decision on attempt `seq`."""
    return f"/audit?attempt={seq}"


@dataclass(frozen=True)
class CaseView:
    """`user` is None for tries on unknown names.

    `state` is open, snoozed or the outcome. An open case with an `outcome` has had more tries since
    that review. `review_seq` is what an undo takes. `alarm_seq` is the latest doubtful try.
    """

    seq: int
    user: str | None
    cause: str
    risk: float | None
    provisional: bool
    tries: int
    started_at: datetime
    raised_at: datetime
    last_at: datetime
    last_seq: int
    alarm_seq: int
    last_verdict: str
    session: str | None
    source: str | None
    device: str | None
    application: str | None
    incident_seq: int | None
    state: str
    outcome: str | None
    review_seq: int | None
    reviewer: str | None
    reviewed_at: datetime | None
    time_to_review_s: float | None
    assignee: str | None
    path: str

    @classmethod
    def from_state(cls, found: CaseState, config: ConfigSnapshot) -> CaseView:
        case = found.case
        return cls(
            seq=case.seq,
            user=config.names.get(case.user_id or ""),
            cause=case.cause,
            risk=case.risk,
            provisional=case.provisional,
            tries=case.tries,
            started_at=case.started_at,
            raised_at=case.raised_at,
            last_at=case.last_at,
            last_seq=case.last_seq,
            alarm_seq=case.alarm_seq or case.last_seq,
            last_verdict=case.last_verdict,
            session=case.session,
            source=case.source,
            device=case.device,
            application=case.application,
            incident_seq=case.incident_seq,
            state=found.state,
            outcome=found.outcome,
            review_seq=found.ruling_seq,
            reviewer=_get_optional_label(config, found.reviewer_id),
            reviewed_at=found.reviewed_at,
            time_to_review_s=None if case.cause == Cause.REPORTED else found.waited_s,
            assignee=_get_optional_label(config, found.assignee_id),
            path=format_session_path(case.seq),
        )


@dataclass(frozen=True)
class IncidentView:
    """`subject` is the source, the device or the user's name."""

    seq: int
    kind: str
    title: str
    subject: str
    opened_at: datetime
    path: str

    @classmethod
    def from_row(cls, incident: Incident, config: ConfigSnapshot) -> IncidentView:
        subject = incident.subject
        if incident.kind == IncidentKind.ACCOUNT:
            subject = config.names.get(subject, ERASED_LABEL)
        title, path = INCIDENT_TITLES[incident.kind], f"/review?incident={incident.seq}"
        return cls(incident.seq, incident.kind, title, subject, incident.opened_at, path)


@dataclass(frozen=True)
class StepView:
    """One step in a case's history: an outcome, or undone, assigned or noted."""

    seq: int
    case_seq: int
    at: datetime
    by: str
    action: str
    assignee: str | None
    note: str | None
    taught: list[int]
    retracted: list[int]

    @property
    def sentence(self) -> str:
        """The step as a sentence that follows the reviewer's name."""
        description = {
            "assigned": f"assigned it to {self.assignee or 'nobody'}.",
            "noted": "added a note.",
            "undone": "undid the review.",
            "dismissed": "dismissed it.",
        }.get(self.action, f"reviewed it as {self.action}.")
        effect = describe_profile_update(len(self.taught), len(self.retracted))
        return f"{description} {effect}".strip()


@dataclass(frozen=True)
class SnoozeView:
    """`ends_at` is when it ended or will end, also if it was cut short."""

    user: str
    by: str
    began_at: datetime
    ends_at: datetime
    note: str | None


@dataclass(frozen=True)
class ChangeView:
    """`case` is as it stands now, and `step` is the review or the undo."""

    seq: int
    at: datetime
    kind: str
    attempt_seq: int
    case: CaseView
    incident: IncidentView | None
    step: StepView | None


def load_cases_by_attempt(
    cursor: Cursor, config: ConfigSnapshot, seqs: Sequence[int]
) -> dict[int, CaseView]:
    """Return each attempt's case, by attempt seq. Attempts in no case are omitted."""
    case_seqs = cases.get_case_seqs_by_attempt(cursor, seqs)
    views = load_case_views(cursor, config, list(case_seqs.values()))
    return {seq: views[case_seq] for seq, case_seq in case_seqs.items() if case_seq in views}


def load_case_views(
    cursor: Cursor, config: ConfigSnapshot, seqs: Sequence[int]
) -> dict[int, CaseView]:
    """Return the cases with these `seqs`, by seq."""
    found = case_states.get_case_states(cursor, sorted(set(seqs)))
    return {seq: CaseView.from_state(each, config) for seq, each in found.items()}


def load_incident_views(
    cursor: Cursor, config: ConfigSnapshot, seqs: Sequence[int | None]
) -> dict[int | None, IncidentView]:
    """Return the incidents with these `seqs`, by seq. None is ignored."""
    found = cases.get_incidents_by_seq(cursor, seqs)
    return {seq: IncidentView.from_row(each, config) for seq, each in found.items()}


def load_step_views(
    cursor: Cursor, config: ConfigSnapshot, rows: Sequence[Review]
) -> list[StepView]:
    """Return `rows` in order, with their notes."""
    notes = reviews.get_notes_by_record(cursor, (row.note_record for row in rows))
    return [
        StepView(
            seq=row.seq,
            case_seq=row.case_seq,
            at=row.recorded_at,
            by=config.get_label(row.actor_id),
            action=row.action,
            assignee=_get_optional_label(config, row.assignee_id),
            note=notes.get(row.note_record, ERASED_LABEL) if row.note_record else None,
            taught=row.taught,
            retracted=row.retracted,
        )
        for row in rows
    ]


def load_snooze_views(
    cursor: Cursor,
    config: ConfigSnapshot,
    start: datetime,
    end: datetime,
    user_id: str | None = None,
) -> list[SnoozeView]:
    """Return the snoozes that overlap the period, oldest first, optionally of one user."""
    found = SnoozeIndex(reviews.list_snoozes_ending_after(cursor, start)).iter_overlapping(
        start, end
    )
    selected = sorted(
        (row for row in found if user_id in (None, row.user_id)), key=lambda row: row.seq
    )
    notes = reviews.get_notes_by_record(cursor, (row.note_record for row in selected))
    return [
        SnoozeView(
            user=config.names.get(row.user_id, ERASED_LABEL),
            by=config.get_label(row.actor_id),
            began_at=row.began_at,
            ends_at=row.ends_at,
            note=notes.get(row.note_record),
        )
        for row in selected
    ]


def export_user_reviews(cursor: Cursor, config: ConfigSnapshot, user_id: str) -> dict[str, Any]:
    """Return all cases, reviews and snoozes about one user, for a personal data export."""
    user_cases = case_states.find_cases(
        cursor, CaseFilter(user_ids=[user_id]), MAX_SEQ, riskiest_first=False
    )
    steps = load_step_views(
        cursor, config, reviews.list_case_reviews(cursor, [each.case.seq for each in user_cases])
    )
    return {
        "cases": [asdict(CaseView.from_state(each, config)) for each in user_cases],
        "reviews": [asdict(step) for step in steps],
        "snoozes": [
            asdict(snooze) for snooze in load_snooze_views(cursor, config, *ALL_TIME, user_id)
        ],
    }


def _get_optional_label(config: ConfigSnapshot, any_id: str | None) -> str | None:
    return config.get_label(any_id) if any_id else None
