"""Cases with their review state, which is derived from the audited rows and never stored."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Any

from store.database import Cursor
from store.review.cases import Case
from store.rows import build_conjunction, get_columns

# An unscored case sorts as if its risk were at the default threshold.
_RANK = "coalesce(risk, 50)"
# A case is snoozed until its snooze, or an unbroken series of replacements, ends.
_UNREVIEWED_STATE = (
    "CASE WHEN snooze_seq > coalesce(last_ended_snooze_seq, 0) THEN 'snoozed' ELSE 'open' END"
)
CASE_STATES = f"""
    SELECT cases.*, step.assignee_id, ruling.seq AS ruling_seq, ruling.action AS outcome,
        ruling.actor_id AS reviewer_id, ruling.recorded_at AS reviewed_at,
        extract(epoch FROM ruling.recorded_at - ruling.raised_at)::FLOAT8 AS waited_s,
        CASE
            WHEN ruling.seq IS NULL THEN {_UNREVIEWED_STATE}
            WHEN ruling.through_seq
                < CASE WHEN ruling.action = 'impostor' THEN last_seq ELSE alarm_seq END
                THEN {_UNREVIEWED_STATE}
            ELSE ruling.action
        END AS state
    FROM cases
    LEFT JOIN (
        SELECT DISTINCT ON (case_seq) case_seq, ruling_seq, assignee_id
        FROM reviews ORDER BY case_seq, seq DESC
    ) AS step ON step.case_seq = cases.seq
    LEFT JOIN reviews AS ruling ON ruling.seq = step.ruling_seq
    LEFT JOIN (
        SELECT user_id, max(seq) AS last_ended_snooze_seq FROM (
            SELECT seq, user_id, began_at, ends_at,
                lead(began_at) OVER (PARTITION BY user_id ORDER BY seq) AS replaced_at
            FROM snoozes
        ) AS history
        WHERE ends_at <= greatest(began_at, coalesce(replaced_at, now())) GROUP BY user_id
    ) AS ended ON ended.user_id = cases.user_id
"""


class ReviewState(StrEnum):
    OPEN = "open"
    SNOOZED = "snoozed"
    IMPOSTOR = "impostor"
    GENUINE = "genuine"
    DISMISSED = "dismissed"


@dataclass(frozen=True)
class CaseState:
    """A case and its review state. An open case with an `outcome` has been reopened."""

    case: Case
    assignee_id: str | None
    ruling_seq: int | None
    outcome: str | None
    reviewer_id: str | None
    reviewed_at: datetime | None
    waited_s: float | None
    state: str


@dataclass(frozen=True)
class CaseFilter:
    """Selects cases. None or an empty value matches all. A case matches any period it overlaps."""

    states: Sequence[str] = ()
    causes: Sequence[str] = ()
    user_ids: Sequence[str] = ()
    assignee_ids: Sequence[str] = ()
    reviewer_ids: Sequence[str] = ()
    start: datetime | None = None
    end: datetime | None = None
    # Case seqs, and negated incident seqs.
    among: Sequence[int] = ()

    def build_query(self) -> tuple[str, list[Any]]:
        """Return the FROM and WHERE clauses, and their parameters."""
        conditions = {
            "state IN ?": list(self.states) or None,
            "cause IN ?": list(self.causes) or None,
            "user_id IN ?": list(self.user_ids) or None,
            "assignee_id IN ?": list(self.assignee_ids) or None,
            "reviewer_id IN ?": list(self.reviewer_ids) or None,
            "last_at >= ?": self.start,
            "started_at < ?": self.end,
            "ARRAY[seq, -incident_seq] && ?::BIGINT[]": list(self.among) or None,
        }
        where, parameters = build_conjunction(conditions)
        return f"FROM ({CASE_STATES}) AS states WHERE {where}", parameters


@dataclass(frozen=True)
class CaseGroup:
    """One row of the review queue: the cases of an incident, or one case outside any incident."""

    riskiest_seq: int
    incident_seq: int | None
    cases: int
    tries: int
    users: int
    last_at: datetime
    cases_by_state: dict[str, int]
    # None if no case is assigned.
    cases_by_assignee_id: dict[str, int] | None


@dataclass(frozen=True)
class CaseCount:
    """The numbers of cases and attempts with one cause, state and reviewer."""

    cause: str
    state: str
    reviewer_id: str | None
    cases: int
    tries: int


def get_case_states(cursor: Cursor, seqs: Sequence[int]) -> dict[int, CaseState]:
    """Return the state of each existing case in `seqs`, by `seq`."""
    clause = f"FROM ({CASE_STATES}) AS states WHERE seq IN ?"
    states = _select_states(cursor, clause, [list(seqs)]) if seqs else []
    return {each.case.seq: each for each in states}


def find_cases(
    cursor: Cursor, case_filter: CaseFilter, limit: int, *, riskiest_first: bool, offset: int = 0
) -> list[CaseState]:
    """Return a page of matching cases, by descending risk or else newest first."""
    query, parameters = case_filter.build_query()
    order = f"{_RANK} DESC, seq DESC" if riskiest_first else "seq DESC"
    return _select_states(
        cursor, f"{query} ORDER BY {order} LIMIT {limit:d} OFFSET {offset:d}", parameters
    )


def find_case_groups(
    cursor: Cursor, case_filter: CaseFilter, limit: int, *, riskiest_first: bool, offset: int = 0
) -> list[CaseGroup]:
    """Return a page of groups of matching cases, by descending risk or else latest review."""
    query, parameters = case_filter.build_query()
    grouped = f"""
        WITH matching AS (SELECT *, coalesce(-incident_seq, seq) AS group_key {query}), page AS (
            SELECT group_key, max({_RANK if riskiest_first else "reviewed_at"}) AS sort_key,
                max(seq) AS newest_seq
            FROM matching GROUP BY group_key
            ORDER BY sort_key DESC NULLS LAST, newest_seq DESC LIMIT {limit:d} OFFSET {offset:d}
        )
        SELECT (array_agg(seq ORDER BY {_RANK} DESC, seq DESC))[1], max(incident_seq), count(*),
            sum(tries), count(DISTINCT user_id), max(last_at),
            array_agg(state), array_agg(assignee_id)
        FROM matching JOIN page USING (group_key) GROUP BY sort_key, newest_seq
        ORDER BY sort_key DESC NULLS LAST, newest_seq DESC
    """
    return [
        replace(
            CaseGroup(*row),
            cases_by_state=_count_values(row[-2]),
            cases_by_assignee_id=_count_values(row[-1]) or None,
        )
        for row in cursor.execute(grouped, parameters).fetchall()
    ]


def list_reviewer_ids(cursor: Cursor) -> list[str]:
    """Return the id of each actor whose review of some case is in force."""
    query, parameters = CaseFilter().build_query()
    rows = cursor.execute(f"SELECT DISTINCT reviewer_id {query}", parameters).fetchall()
    return [reviewer_id for (reviewer_id,) in rows if reviewer_id]


def count_cases_by_group(cursor: Cursor, case_filter: CaseFilter) -> list[CaseCount]:
    """Return the counts of matching cases, grouped by cause, state and reviewer."""
    query, parameters = case_filter.build_query()
    statement = f"SELECT cause, state, reviewer_id, count(*), sum(tries) {query} GROUP BY 1, 2, 3"
    return [CaseCount(*row) for row in cursor.execute(statement, parameters).fetchall()]


def compute_review_latency_s(
    cursor: Cursor, case_filter: CaseFilter
) -> tuple[float | None, float | None]:
    """Return the median and maximum time to review, in seconds, excluding reported cases."""
    query, parameters = case_filter.build_query()
    summary = f"""
        SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY waited_s), max(waited_s)
        {query} AND cause != 'reported'
    """
    [(median, maximum)] = cursor.execute(summary, parameters).fetchall()
    return median, maximum


def _count_values(values: Sequence[str | None]) -> dict[str, int]:
    return dict(Counter(sorted(filter(None, values))))


def _select_states(cursor: Cursor, clause: str, parameters: Sequence[Any]) -> list[CaseState]:
    column_count = len(get_columns(Case))
    rows = cursor.execute(f"SELECT * {clause}", parameters).fetchall()
    return [CaseState(Case(*values[:column_count]), *values[column_count:]) for values in rows]
