"""Queries over many logins: search, reproducible samples and threshold simulation."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import batched

from store.attempts import Decision, Login, join_attempts
from store.database import Cursor
from store.review.case_states import CASE_STATES
from store.rows import build_membership_test, fetch_scalar, find_latest_seqs, select

NO_CASE = "none"


@dataclass(frozen=True)
class LoginFilter:
    """Selects logins. None or an empty value matches all. Labels match by prefix."""

    user_id: str | None = None
    start: datetime | None = None
    end: datetime | None = None
    verdicts: Sequence[str] = ()
    states: Sequence[str] = ()
    source: str | None = None
    device: str | None = None
    application: str | None = None


@dataclass(frozen=True)
class VerdictCounts:
    """The verdicts that scored logins would get under one pair of thresholds."""

    accepted: int
    uncertain: int
    flagged: int
    users_flagged: int
    impostor_tries_accepted: int
    genuine_tries_flagged: int


def find_logins(
    cursor: Cursor, login_filter: LoginFilter, limit: int, before_seq: int
) -> list[Login]:
    """Return up to `limit` matching logins before `before_seq`, newest first."""
    conditions = {
        "decisions.user_id = ?": login_filter.user_id,
        "decided_at >= ?": login_filter.start,
        "decided_at < ?": login_filter.end,
        "verdict IN ?": list(login_filter.verdicts) or None,
        f"coalesce(state, '{NO_CASE}') IN ?": list(login_filter.states) or None,
        "starts_with(lower(attempts.source), lower(?))": login_filter.source or None,
        "starts_with(lower(attempts.device), lower(?))": login_filter.device or None,
        "starts_with(lower(attempts.application), lower(?))": login_filter.application or None,
    }
    states = f"""
        LEFT JOIN case_attempts USING (seq)
        LEFT JOIN (SELECT seq AS case_seq, state FROM ({CASE_STATES}) AS states) AS case_states
            USING (case_seq)
    """
    labels = "JOIN attempts USING (seq)"
    by_label = login_filter.source or login_filter.device or login_filter.application
    tables = f"decisions {labels if by_label else ''} {states if login_filter.states else ''}"
    return list_logins_by_seq(
        cursor, find_latest_seqs(cursor, tables, conditions, limit, before_seq)
    )[::-1]


def list_logins_by_seq(cursor: Cursor, seqs: Sequence[int]) -> list[Login]:
    """Return the logins with `seqs`, oldest first."""
    if not seqs:
        return []
    return join_attempts(
        cursor, select(cursor, Decision, "WHERE seq IN ? ORDER BY seq", [list(seqs)])
    )


def count_verdicts(
    cursor: Cursor, start: datetime, end: datetime, user_id: str | None
) -> dict[str, int]:
    """Return the number of logins by verdict in [`start`, `end`), for one user or all."""
    query = """
        SELECT verdict, count(*) FROM decisions WHERE decided_at >= $1 AND decided_at < $2
        AND ($3::VARCHAR IS NULL OR user_id = $3) GROUP BY verdict
    """
    return dict(cursor.execute(query, [start, end, user_id]).fetchall())


def sample_accepted(
    cursor: Cursor, start: datetime, end: datetime, user_id: str | None, seed: int, size: int
) -> list[int]:
    """Return the seqs of `size` accepted logins, reproducibly: the lowest MD5 of `seed:seq`."""
    query = f"""
        SELECT seq FROM decisions WHERE verdict = 'accepted'
        AND decided_at >= $1 AND decided_at < $2 AND ($3::VARCHAR IS NULL OR user_id = $3)
        ORDER BY md5($4::VARCHAR || seq::VARCHAR) LIMIT {size:d}
    """
    rows = cursor.execute(query, [start, end, user_id, f"{seed}:"]).fetchall() if size else []
    return [seq for (seq,) in rows]


def count_verdicts_at_thresholds(
    cursor: Cursor, start: datetime, thresholds: Sequence[tuple[float, float]]
) -> list[VerdictCounts]:
    """Return the verdict counts for each (accept, flag) pair, from the stored judged scores.

    An attempt with the reason `recent_failures` is never accepted, and one with `thin_profile` is
    never flagged. One with `attempt_limit` is flagged unless it is accepted.
    """
    scored_count = fetch_scalar(
        cursor, "SELECT count(judged_score) FROM decisions WHERE decided_at >= ?", [start]
    )
    has_failures, is_thin, is_over_limit = (
        build_membership_test("reasons", reason)
        for reason in ("recent_failures", "thin_profile", "attempt_limit")
    )
    conditions = [
        (
            f"judged_score <= {accept:.17g} AND NOT {has_failures}",
            f"""judged_score > {flag:.17g} AND NOT {is_thin}
                OR {is_over_limit} AND (judged_score > {accept:.17g} OR {has_failures})""",
        )
        for accept, flag in thresholds
    ]
    unaccepted_columns = [
        f"""
            count(*) FILTER (WHERE NOT ({accepted}) AND NOT ({flagged})),
            count(*) FILTER (WHERE {flagged}),
            count(DISTINCT user_id) FILTER (WHERE {flagged})
        """
        for accepted, flagged in conditions
    ]
    # Most logins are accepted under every pair, so the query skips them.
    query = f"""
        SELECT {", ".join(unaccepted_columns)} FROM decisions
        WHERE decided_at >= ? AND (judged_score > ? OR verdict != 'accepted')
    """
    [row] = cursor.execute(query, [start, min(accept for accept, _ in thresholds)]).fetchall()
    unaccepted_counts = batched(row, 3, strict=True)
    reviewed_columns = [
        f"""
            count(*) FILTER (WHERE state = 'impostor' AND ({accepted})),
            count(*) FILTER (WHERE state = 'genuine' AND ({flagged}))
        """
        for accepted, flagged in conditions
    ]
    query = f"""
        SELECT {", ".join(reviewed_columns)} FROM decisions JOIN case_attempts USING (seq)
        JOIN (SELECT seq AS case_seq, state FROM ({CASE_STATES}) AS states) AS case_states
            USING (case_seq)
        WHERE decided_at >= ? AND case_seq IN (SELECT case_seq FROM reviews)
    """
    [row] = cursor.execute(query, [start]).fetchall()
    reviewed_counts = batched(row, 2, strict=True)
    return [
        VerdictCounts(
            scored_count - uncertain - flagged, uncertain, flagged, users_flagged, *error_counts
        )
        for (uncertain, flagged, users_flagged), error_counts in zip(
            unaccepted_counts, reviewed_counts, strict=True
        )
    ]
