"""Consumes new decisions in batches, off the login path, and keeps the cases up to date."""

from collections.abc import Sequence
from datetime import datetime

from keyatlas.core.clock import get_utc_now
from keyatlas.features.review.case_updates import is_suspicious
from keyatlas.features.review.snooze_index import SnoozeIndex
from keyatlas.features.review.triage import SESSION_WINDOW, UNSCORED_WINDOW, Triage, TriageResult
from keyatlas.features.verification.context import VerificationContext
from store.attempts import Decision
from store.database import Cursor
from store.review import cases, reviews
from store.review.cases import CaseChange, Incident, LoginSummary
from store.rows import get_last_seq, insert

BATCH_SIZE = 2000


class CaseConsumer:
    """Feeds stored decisions through `Triage`, and saves its results with the position reached."""

    def __init__(self, context: VerificationContext) -> None:
        self.lock = context.database.create_lock("cases")
        self._context = context
        self._triage: Triage | None = None
        self._position = cases.ConsumerPosition(0, 0)

    def consume_pending(self) -> None:
        """Process batches until no decision or abandonment is pending. The caller holds `lock`."""
        target_seq, now = self._context.last_login_seq, get_utc_now()
        while (
            self._triage is None
            or self._position.consumed_seq < target_seq
            or (self._triage.due_at or now) < now
        ):
            self._consume_batch()

    def _consume_batch(self) -> None:
        # Restored only after the commit, so that a failure forces a reload from the database.
        triage, self._triage = self._triage, None
        now = get_utc_now()
        with self._context.database.read() as cursor:
            start = cases.get_consumer_position(cursor)
            latest_seq = max(get_last_seq(cursor, Decision), start.consumed_seq)
            attempts = cases.list_login_summaries_after(cursor, start.consumed_seq, BATCH_SIZE)
            since, through_seq = attempts[0].at if attempts else now, latest_seq
            if attempts and attempts[0].seq + BATCH_SIZE <= latest_seq:
                now, through_seq = attempts[-1].at, attempts[-1].seq
            if triage is None or start != self._position:
                triage = _restore_triage(cursor, since)
            suspicious = [*triage.list_abandoned_attempts(now), *filter(is_suspicious, attempts)]
            unassigned, snoozes = _load_sessions_and_snoozes(cursor, suspicious)
        result = triage.process_batch(attempts, unassigned, snoozes, now)
        end = cases.ConsumerPosition(through_seq, start.generation)
        if through_seq > start.consumed_seq or result.memberships:
            with self._context.database.write() as cursor:
                # An erasure since the read changes the generation: its user must not be re-saved.
                if cases.get_consumer_position(cursor) != start:
                    return
                _save_result(cursor, result)
                cases.set_consumed_seq(cursor, through_seq)
                if through_seq == start.consumed_seq:
                    # Every save must change the position, for another server's consumer to reload.
                    cases.increment_generation(cursor)
                    end = cases.get_consumer_position(cursor)
        self._triage, self._position = triage, end


def _restore_triage(cursor: Cursor, now: datetime) -> Triage:
    recent = cases.list_active_cases(cursor, now - SESSION_WINDOW, now - UNSCORED_WINDOW)
    incidents = cases.get_incidents_by_seq(cursor, [case.incident_seq for case in recent])
    return Triage(
        recent, cases.list_pending_attempts(cursor), incidents, get_last_seq(cursor, Incident)
    )


def _load_sessions_and_snoozes(
    cursor: Cursor, suspicious: Sequence[LoginSummary]
) -> tuple[list[LoginSummary], SnoozeIndex]:
    """Return the unassigned attempts of these attempts' sessions, and the applicable snoozes."""
    if not suspicious:
        return [], SnoozeIndex([])
    start, end = (
        min(attempt.at for attempt in suspicious) - SESSION_WINDOW,
        max(attempt.at for attempt in suspicious),
    )
    sessions = sorted({attempt.session for attempt in suspicious if attempt.session})
    unassigned = cases.list_unassigned_attempts(cursor, sessions, start, end)
    return unassigned, SnoozeIndex(reviews.list_snoozes_ending_after(cursor, start))


def _save_result(cursor: Cursor, result: TriageResult) -> None:
    cases.save_cases(cursor, list(result.cases.values()))
    cases.save_case_memberships(cursor, result.memberships)
    insert(cursor, result.incidents)
    if result.changes:
        numbered = enumerate(result.changes.items(), get_last_seq(cursor, CaseChange) + 1)
        changes = [
            CaseChange(seq, at, kind, case_seq, attempt_seq, incident_seq)
            for seq, ((kind, case_seq), (at, attempt_seq, incident_seq)) in numbered
        ]
        insert(cursor, changes)
