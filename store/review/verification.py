"""Verifies the cases against the audited decisions, reviews and snoozes."""

from store.database import Cursor
from store.outages import Outage
from store.review.reviews import Review, Snooze
from store.rows import Row, build_membership_test

MAX_PROBLEMS_PER_CHECK = 20
AUDITED_ROW_NAMES: dict[type[Row], str] = {Review: "review", Snooze: "snooze", Outage: "outage"}

CASE_SUMMARIES = f"""
    SELECT case_seq, count(*) AS tries, max(greatest(score, judged_score)) AS risk,
        min(decided_at) AS started_at, max(decided_at) AS last_at, max(seq) AS last_seq,
        (array_agg(verdict ORDER BY seq DESC))[1] AS last_verdict,
        max(seq) FILTER (WHERE verdict != 'accepted' OR {build_membership_test("reasons", "burst")})
            AS alarm_seq,
        array_agg(DISTINCT decisions.user_id) AS user_ids,
        CASE
            WHEN bool_or({build_membership_test("reasons", "replay")}) THEN 'replay'
            WHEN bool_or({build_membership_test("reasons", "scripted")}) THEN 'scripted'
            WHEN bool_or(verdict = 'flagged') THEN 'flagged'
        END AS severe_cause,
        min(seq) = case_seq AS is_complete
    FROM case_attempts JOIN decisions USING (seq) WHERE case_seq IS NOT NULL GROUP BY case_seq
"""

_CHECKS = {
    "Flagged attempt {} was taken out of its case.": """
        SELECT seq FROM decisions
        WHERE verdict = 'flagged' AND seq <= (SELECT min(followed_seq) FROM case_progress)
        AND NOT EXISTS (
            SELECT 1 FROM case_attempts JOIN cases ON cases.seq = case_seq
            WHERE case_attempts.seq = decisions.seq
        )
    """,
    "The queue was made to skip the attempts up to {}.": """
        SELECT followed_seq AS seq FROM case_progress WHERE followed_seq > coalesce(greatest(
            (SELECT max(seq) FROM decisions),
            (SELECT last_seq FROM counters WHERE name = 'decisions')
        ), 0)
    """,
    "Case {} does not match its attempts.": f"""
        SELECT seq FROM cases LEFT JOIN ({CASE_SUMMARIES}) AS found ON found.case_seq = cases.seq
        WHERE (cases.tries, cases.risk, cases.started_at, cases.last_at, cases.last_seq,
                cases.last_verdict, ARRAY[cases.user_id])
            IS DISTINCT FROM (found.tries, found.risk, found.started_at, found.last_at,
                found.last_seq, found.last_verdict, found.user_ids)
        OR cases.alarm_seq != found.alarm_seq
        OR (found.is_complete AND cases.cause != found.severe_cause)
        OR (NOT found.is_complete AND EXISTS (SELECT 1 FROM decisions WHERE seq = cases.seq))
    """,
    "Review {} was parted from the attempts that it is about.": """
        SELECT reviews.seq FROM reviews JOIN decisions ON decisions.seq = through_seq
        WHERE NOT EXISTS (
            SELECT 1 FROM case_attempts AS members JOIN cases ON cases.seq = members.case_seq
            WHERE members.seq = through_seq AND members.case_seq = reviews.case_seq
        )
    """,
    "Case {} holds a flagged attempt of another login session.": """
        SELECT case_seq AS seq FROM case_attempts JOIN decisions USING (seq)
        JOIN attempts USING (seq) WHERE case_seq IS NOT NULL GROUP BY case_seq
        HAVING bool_or(verdict = 'flagged') AND count(DISTINCT coalesce(session, seq::VARCHAR)) > 1
    """,
    "Case {} is marked as snoozed, but no snooze covers it.": """
        SELECT cases.seq FROM cases JOIN decisions USING (seq) LEFT JOIN (
            SELECT seq, user_id, began_at,
                least(ends_at, lead(began_at) OVER (PARTITION BY user_id ORDER BY seq)) AS ends_at
            FROM snoozes
        ) AS snoozes ON snoozes.seq = snooze_seq
        WHERE snooze_seq IS NOT NULL AND (
            snoozes.user_id = cases.user_id AND began_at <= last_at AND ends_at > started_at
            AND cause NOT IN ('replay', 'scripted')
        ) IS NOT TRUE
    """,
}


def find_case_problems(cursor: Cursor) -> list[str]:
    """Return a message for each inconsistency, up to `MAX_PROBLEMS_PER_CHECK` of each kind."""
    return [
        message.format(seq)
        for message, query in _CHECKS.items()
        for (seq,) in cursor.execute(
            f"SELECT * FROM ({query}) AS problems ORDER BY 1 LIMIT {MAX_PROBLEMS_PER_CHECK}"
        ).fetchall()
    ]
