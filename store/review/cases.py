"""Cases, incidents and their changes, which are derived incrementally from the decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from store.database import Cursor
from store.rows import Row, fetch_scalar, insert, select


class Cause(StrEnum):
    """Why a case is in the queue, in descending order of severity."""

    REPLAY = "replay"
    SCRIPTED = "scripted"
    FLAGGED = "flagged"
    ABANDONED = "abandoned"
    BURST = "burst"
    UNSCORED = "unscored"
    REPORTED = "reported"


class IncidentKind(StrEnum):
    """The attribute that an incident's cases share, in descending order of scope."""

    SOURCE = "source"
    DEVICE = "device"
    ACCOUNT = "account"


class ChangeKind(StrEnum):
    OPENED = "opened"
    GREW = "grew"
    JOINED_INCIDENT = "joined_incident"
    REVIEWED = "reviewed"
    REVIEW_UNDONE = "review_undone"


@dataclass(frozen=True)
class Case(Row):
    """Related login attempts that are reviewed together. `tries` is their count."""

    TABLE = "cases"
    seq: int
    user_id: str | None
    session: str | None
    cause: str
    risk: float | None
    provisional: bool
    tries: int
    started_at: datetime
    raised_at: datetime
    last_at: datetime
    last_seq: int
    # The latest attempt that was not accepted, or was in a burst. A later one reopens the case.
    alarm_seq: int
    last_verdict: str
    source: str | None
    device: str | None
    application: str | None
    incident_seq: int | None = None
    snooze_seq: int | None = None


@dataclass(frozen=True)
class CaseAttempt(Row):
    """An attempt's membership of a case. `case_seq` is None while the attempt is pending."""

    TABLE = "case_attempts"
    seq: int
    user_id: str | None
    case_seq: int | None


@dataclass(frozen=True)
class Incident(Row):
    """A group of correlated cases. `subject` is the source, the device or the user's id."""

    TABLE = "incidents"
    seq: int
    kind: str
    subject: str
    opened_at: datetime


@dataclass(frozen=True)
class CaseChange(Row):
    """One entry of the change log of cases, which feeds publish."""

    TABLE = "case_changes"
    seq: int
    changed_at: datetime
    kind: str
    case_seq: int
    attempt_seq: int
    incident_seq: int | None = None
    review_seq: int | None = None


@dataclass(frozen=True)
class ConsumerPosition:
    """The last decision that was applied to the cases, and the cache generation."""

    consumed_seq: int
    generation: int


@dataclass(frozen=True)
class LoginSummary:
    """The fields of a login that cases depend on."""

    seq: int
    user_id: str | None
    at: datetime
    verdict: str
    reasons: list[str]
    risk: float | None
    session: str | None = None
    source: str | None = None
    device: str | None = None
    application: str | None = None
    is_own_password: bool = False


def get_consumer_position(cursor: Cursor) -> ConsumerPosition:
    """Return the stored position of the case consumer."""
    [row] = cursor.execute("SELECT followed_seq, generation FROM case_progress").fetchall()
    return ConsumerPosition(*row)


def set_consumed_seq(cursor: Cursor, seq: int) -> None:
    """Store `seq` as the last decision that was applied to the cases."""
    cursor.execute("UPDATE case_progress SET followed_seq = ?", [seq])


def increment_generation(cursor: Cursor) -> None:
    """Invalidate every in-memory copy of the cases."""
    cursor.execute("UPDATE case_progress SET generation = generation + 1")


def list_login_summaries_after(cursor: Cursor, seq: int, window: int) -> list[LoginSummary]:
    """Return the first login after `seq`, and those less than `window` seqs after that one."""
    first = fetch_scalar(cursor, "SELECT min(seq) FROM decisions WHERE seq > ?", [seq])
    return (
        []
        if first is None
        else _select_login_summaries(cursor, "seq >= ? AND seq < ?", [first, first + window])
    )


def list_login_summaries(cursor: Cursor, seqs: Sequence[int]) -> list[LoginSummary]:
    """Return the logins with `seqs`, oldest first."""
    return _select_login_summaries(cursor, "seq IN ?", [list(seqs)]) if seqs else []


def list_pending_attempts(cursor: Cursor) -> list[LoginSummary]:
    """Return the attempts that have no case yet, but may still get one."""
    return list_login_summaries(
        cursor, [row.seq for row in select(cursor, CaseAttempt, "WHERE case_seq IS NULL")]
    )


def list_unassigned_attempts(
    cursor: Cursor, sessions: Sequence[str], start: datetime, end: datetime
) -> list[LoginSummary]:
    """Return the scored attempts of `sessions` between `start` and `end` that are in no case."""
    if not sessions:
        return []
    query = """
        SELECT seq FROM attempts WHERE received_at BETWEEN ? AND ? AND purpose = 'login'
        AND session IN (SELECT unnest(?::VARCHAR[]))
    """
    seqs = [seq for (seq,) in cursor.execute(query, [start, end, list(sessions)]).fetchall()]
    assigned = get_case_seqs_by_attempt(cursor, seqs)
    unassigned = list_login_summaries(cursor, [seq for seq in seqs if seq not in assigned])
    return [each for each in unassigned if each.risk is not None]


def get_case_seqs_by_attempt(cursor: Cursor, seqs: Sequence[int]) -> dict[int, int]:
    """Return the case `seq` of each attempt in `seqs` that has a case."""
    query = """
        SELECT seq, case_seq FROM case_attempts
        WHERE seq >= ? AND seq IN ?::BIGINT[] AND case_seq IS NOT NULL
    """
    return dict(cursor.execute(query, [min(seqs, default=0), list(seqs)]).fetchall())


def get_attempt_seqs_by_case(cursor: Cursor, case_seqs: Sequence[int]) -> dict[int, list[int]]:
    """Return the attempt seqs of each case, oldest first."""
    query = """
        SELECT case_seq, array_agg(seq ORDER BY seq) FROM case_attempts
        WHERE case_seq IN ?::BIGINT[] GROUP BY case_seq
    """
    return dict(cursor.execute(query, [list(case_seqs)]).fetchall())


def list_session_attempts(
    cursor: Cursor, cases: Sequence[Case], margin: timedelta
) -> dict[int, list[int]]:
    """Return, by case, the attempts within `margin` that share its user and login session."""
    query = """
        WITH near AS (
            SELECT seq, user_id, session, received_at FROM attempts
            WHERE received_at BETWEEN $1 AND $2 AND session IS NOT NULL
        )
        SELECT case_seq, array_agg(DISTINCT peer.seq) FROM (
            SELECT case_seq, near.user_id, session, min(received_at) AS first_at,
                max(received_at) AS last_at
            FROM case_attempts JOIN near USING (seq) WHERE case_seq IN $3 GROUP BY 1, 2, 3
        ) AS sessions JOIN near AS peer USING (user_id, session)
        WHERE received_at BETWEEN first_at - $4 AND last_at + $4 GROUP BY case_seq
    """
    start, end = min(case.started_at for case in cases), max(case.last_at for case in cases)
    parameters = [start - margin, end + margin, [case.seq for case in cases], margin]
    return dict(cursor.execute(query, parameters).fetchall())


def list_active_cases(
    cursor: Cursor, session_cutoff: datetime, unscored_cutoff: datetime
) -> list[Case]:
    """Return the cases with an attempt since the cutoff for their cause, oldest first.

    Cases of unscored attempts accept new attempts for longer, so `unscored_cutoff` is the earlier.
    """
    clause = "WHERE last_at >= $2 AND (last_at >= $1 OR cause = 'unscored') ORDER BY seq"
    return select(cursor, Case, clause, [session_cutoff, unscored_cutoff])


def get_incidents_by_seq(cursor: Cursor, seqs: Sequence[int | None]) -> dict[int | None, Incident]:
    """Return the incidents with `seqs`, ignoring None."""
    distinct_seqs = sorted({seq for seq in seqs if seq is not None})
    incidents = select(cursor, Incident, "WHERE seq IN ?", [distinct_seqs]) if distinct_seqs else []
    return {incident.seq: incident for incident in incidents}


def list_case_changes_after(cursor: Cursor, seq: int, limit: int) -> list[CaseChange]:
    """Return the first `limit` changes after `seq`."""
    return select(cursor, CaseChange, f"WHERE seq > ? ORDER BY seq LIMIT {limit:d}", [seq])


def save_cases(cursor: Cursor, cases: Sequence[Case]) -> None:
    """Insert or replace `cases`."""
    _delete_by_seq(cursor, Case, [case.seq for case in cases])
    insert(cursor, cases)


def save_case_memberships(cursor: Cursor, memberships: Mapping[int, CaseAttempt | None]) -> None:
    """Replace the memberships, given by attempt `seq`. None deletes a pending one."""
    _delete_by_seq(cursor, CaseAttempt, list(memberships))
    insert(cursor, [membership for membership in memberships.values() if membership])


def _delete_by_seq(cursor: Cursor, row_type: type[Row], seqs: Sequence[int]) -> None:
    if seqs:
        query = f"DELETE FROM {row_type.TABLE} WHERE seq >= ? AND seq IN ?"
        cursor.execute(query, [min(seqs), list(seqs)])


def _select_login_summaries(
    cursor: Cursor, condition: str, parameters: Sequence[Any]
) -> list[LoginSummary]:
    query = f"""
        SELECT seq, decisions.user_id, decided_at, verdict, reasons, greatest(score, judged_score),
            session, source, device, application, credential_seq IS NOT NULL
        FROM (SELECT * FROM decisions WHERE {condition}) AS decisions
        JOIN (SELECT * FROM attempts WHERE {condition}) AS attempts USING (seq) ORDER BY seq
    """
    return [LoginSummary(*row) for row in cursor.execute(query, [*parameters] * 2).fetchall()]
