"""Attempts with their raw timings, and the decisions made on the logins among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from store.arrays import (
    read_sorted_by_seq,
    to_string_array,
    unpack_timings,
)
from store.database import Cursor
from store.rows import Row, select, select_latest, select_one


class Purpose(StrEnum):
    ENROLMENT = "enrolment"
    LOGIN = "login"


@dataclass(frozen=True)
class Attempt(Row):
    """One typed password. `timings` is None if none were stored."""

    TABLE = "attempts"
    seq: int
    id_digest: UUID
    request_digest: UUID | None
    id: str | None
    user_id: str | None
    purpose: str
    password_version: int | None
    timings: bytes | None
    typed_at: datetime | None
    received_at: datetime
    sitting: int | None = None
    session: str | None = None
    device: str | None = None
    recorder: str | None = None
    source: str | None = None
    application: str | None = None
    # Seals the timings of a user's own password, which are in `store.credentials`.
    secret_digest: bytes | None = None

    @property
    def keys_ms(self) -> NDArray[np.float64]:
        """The (K, 2) press and release times. K is 0 if no timings were stored."""
        return unpack_timings(self.timings or b"")

    def is_complete(self, password_version: int, key_count: int) -> bool:
        """Return whether the attempt is for `password_version` and has `key_count` keys."""
        return self.password_version == password_version and len(self.keys_ms) == key_count


@dataclass(frozen=True)
class Decision(Row):
    """The verdict on the login attempt with the same `seq`, and the inputs that it used."""

    TABLE = "decisions"
    seq: int
    user_id: str | None
    decided_at: datetime
    verdict: str
    reasons: list[str]
    score: float | None = None
    judged_score: float | None = None
    x: float | None = None
    y: float | None = None
    model_id: str | None = None
    thresholds_version: int | None = None
    profile_position: int | None = None
    # The earliest login that the decision relied on. Once that expires it cannot be re-derived.
    oldest_login_seq: int | None = None
    # The earlier attempt that this one repeats.
    replay_of: int | None = None
    # The version of the decision rules. None if unscored, and for version 1.
    rules_version: int | None = None
    # Whether the user had been accepted on this attempt's device. None with `rules_version`.
    from_trusted_device: bool | None = None
    # The version of the pretrained weights, if they scored it. `model_id` then gave only x and y.
    comparator_version: int | None = None
    # Which of the user's own passwords was typed. None for the fixed password.
    credential_seq: int | None = None


class DecisionSummary(NamedTuple):
    """The columns of a scored login that later decisions depend on."""

    user_id: str
    seq: int
    score: float
    verdict: str
    reasons: list[str]
    from_trusted_device: bool | None
    received_at: datetime
    session: str | None
    device: str | None

    @classmethod
    def from_login(cls, login: Login) -> DecisionSummary:
        """Return the summary of the scored `login`."""
        attempt, decision = login.attempt, login.decision
        return cls(
            user_id=attempt.user_id or "",
            seq=attempt.seq,
            score=decision.score or 0.0,
            verdict=decision.verdict,
            reasons=decision.reasons,
            from_trusted_device=decision.from_trusted_device,
            received_at=attempt.received_at,
            session=attempt.session,
            device=attempt.device,
        )


@dataclass(frozen=True)
class Login:
    """A login attempt with its decision."""

    attempt: Attempt
    decision: Decision


def find_attempt_by_digest(cursor: Cursor, id_digest: UUID) -> Attempt | None:
    """Return the attempt with `id_digest`, or None."""
    return select_one(cursor, Attempt, "WHERE id_digest = ?", [id_digest])


def get_seqs_by_digest(cursor: Cursor, id_digests: Sequence[UUID]) -> dict[UUID, int]:
    """Return the `seq` of each of `id_digests` that is stored."""
    query = "SELECT id_digest, seq FROM attempts WHERE id_digest IN ?"
    return dict(cursor.execute(query, [list(id_digests)]).fetchall())


def get_enrolment_digests(cursor: Cursor, user_ids: Sequence[str]) -> set[UUID]:
    """Return the `id_digest` of every enrolment attempt of `user_ids`."""
    query = "SELECT id_digest FROM attempts WHERE purpose = 'enrolment' AND user_id IN ?"
    return {digest for (digest,) in cursor.execute(query, [list(user_ids)]).fetchall()}


def list_user_attempts(cursor: Cursor, user_id: str) -> list[Attempt]:
    """Return the user's enrolment and login attempts, oldest first."""
    return select(cursor, Attempt, "WHERE user_id = ? ORDER BY seq", [user_id])


def get_user_attempt_seqs(cursor: Cursor, user_id: str) -> set[int]:
    """Return the `seq` of every attempt of the user."""
    query = "SELECT seq FROM attempts WHERE user_id = ?"
    return {seq for (seq,) in cursor.execute(query, [user_id]).fetchall()}


def join_attempts(cursor: Cursor, decisions: Sequence[Decision]) -> list[Login]:
    """Return each of `decisions` with its attempt, in the given order."""
    if not decisions:
        return []
    attempts = select(cursor, Attempt, "WHERE seq IN ?", [[decision.seq for decision in decisions]])
    by_seq = {attempt.seq: attempt for attempt in attempts}
    return [Login(by_seq[each.seq], each) for each in decisions if each.seq in by_seq]


def find_login_by_digest(cursor: Cursor, id_digest: UUID) -> Login | None:
    """Return the login with `id_digest`, or None."""
    attempt = find_attempt_by_digest(cursor, id_digest)
    return None if attempt is None else find_login_by_seq(cursor, attempt.seq)


def find_login_by_seq(cursor: Cursor, seq: int) -> Login | None:
    """Return the login with `seq`, or None."""
    return next(iter(join_attempts(cursor, select(cursor, Decision, "WHERE seq = ?", [seq]))), None)


def list_latest_logins(
    cursor: Cursor,
    limit: int,
    *,
    user_id: str | None = None,
    before_seq: int | None = None,
    verdicts: Sequence[str] = (),
) -> list[Login]:
    """Return up to `limit` matching logins, newest first."""
    conditions = {"user_id = ?": user_id, "verdict IN ?": list(verdicts) or None}
    return join_attempts(cursor, select_latest(cursor, Decision, conditions, limit, before_seq))


def list_user_logins(cursor: Cursor, user_id: str, after_seq: int = 0) -> list[Login]:
    """Return the user's logins after `after_seq`, oldest first."""
    return list_logins_for_users(cursor, [user_id], after_seq)


def list_logins_for_users(cursor: Cursor, user_ids: Sequence[str], after_seq: int) -> list[Login]:
    """Return the logins of `user_ids` after `after_seq`, oldest first."""
    clause = "WHERE user_id IN ?::VARCHAR[] AND seq > ? ORDER BY seq"
    return join_attempts(cursor, select(cursor, Decision, clause, [list(user_ids), after_seq]))


def list_latest_scored_logins(
    cursor: Cursor, user_ids: Sequence[str], count: int, before_seq: int = 2**62
) -> list[Login]:
    """Return each user's last `count` scored fixed-password logins before `before_seq`."""
    clause = f"""
        WHERE seq IN (
            SELECT seq FROM (
                SELECT seq, row_number() OVER (PARTITION BY user_id ORDER BY seq DESC) AS recency
                FROM decisions WHERE user_id IN ? AND score IS NOT NULL AND seq < ?
                    AND credential_seq IS NULL
            ) AS ranked WHERE recency <= {count:d}
        ) ORDER BY seq"""
    return join_attempts(cursor, select(cursor, Decision, clause, [list(user_ids), before_seq]))


def list_latest_decisions_by_device(
    cursor: Cursor, user_ids: Sequence[str], count: int, before_seq: int = 2**62
) -> list[DecisionSummary]:
    """Return the last `count` scored logins of each user's device histories, oldest first.

    A trusted device has its own history, which starts with its first accepted login. Logins from
    untrusted devices share one. Logins with a user's own password are omitted.
    """
    query = f"""
        WITH logins AS (
            SELECT decisions.user_id, seq, score, verdict, reasons, from_trusted_device,
                received_at, session, device, from_trusted_device IS TRUE AS is_trusted,
                from_trusted_device IS TRUE OR verdict = 'accepted' AS extends_trust
            FROM decisions JOIN attempts USING (seq)
            WHERE decisions.user_id IN ? AND attempts.user_id IN ? AND score IS NOT NULL AND seq < ?
                AND credential_seq IS NULL
        ), ranked AS (
            SELECT *,
                row_number() OVER (
                    PARTITION BY user_id, is_trusted ORDER BY seq DESC
                ) AS shared_rank,
                row_number() OVER (
                    PARTITION BY user_id, device, extends_trust ORDER BY seq DESC
                ) AS device_rank
            FROM logins
        )
        SELECT {", ".join(DecisionSummary._fields)} FROM ranked
        WHERE (NOT is_trusted AND shared_rank <= {count:d})
            OR (extends_trust AND device_rank <= {count:d})
        ORDER BY seq"""
    rows = cursor.execute(query, [list(user_ids), list(user_ids), before_seq]).fetchall()
    return [DecisionSummary(*row) for row in rows]


def load_leading_timings(
    cursor: Cursor, password_version: int, user_ids: Sequence[str], key_count: int
) -> tuple[NDArray[np.str_], NDArray[np.int64], NDArray[np.float64]]:
    """Return user ids (n,), seqs (n,) and timings (n, key_count, 2) in ms, oldest first.

    Longer attempts are truncated. An attempt without its closing Return is padded with NaN.
    """
    query = """
        SELECT user_id, seq, timings FROM attempts
        WHERE user_id IN ? AND password_version = ? AND timings IS NOT NULL
    """
    reader = cursor.fetch_columns(query, [list(user_ids), password_version])
    table, keys_ms = read_sorted_by_seq(reader, key_count)
    return to_string_array(table["user_id"]), np.array(table["seq"], np.int64), keys_ms


def list_users_scored_after(cursor: Cursor, seq: int) -> list[str]:
    """Return the ids of the users who have a scored login after `seq`."""
    query = "SELECT DISTINCT user_id FROM decisions WHERE seq > ? AND verdict != 'unscored'"
    return [user_id for (user_id,) in cursor.execute(query, [seq]).fetchall()]


def count_scored_logins_since(cursor: Cursor, start: datetime) -> tuple[int, datetime | None]:
    """Return the number of logins scored since `start`, and the time of the first."""
    query = """
        SELECT count(*), min(decided_at) FROM decisions WHERE decided_at >= ? AND score IS NOT NULL
    """
    [(count, first)] = cursor.execute(query, [start]).fetchall()
    return count, first


def are_all_attempts_imported(cursor: Cursor, password_version: int) -> bool:
    """Return whether `password_version` has timings, all of which were imported from files."""
    query = """
        SELECT bool_and(request_digest IS NULL) FROM attempts
        WHERE password_version = ? AND timings IS NOT NULL
    """
    [(imported,)] = cursor.execute(query, [password_version]).fetchall()
    return bool(imported)
