"""The rules that turn a stream of attempts into cases. Performs no I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from keyatlas.features.review.case_updates import (
    SPOOFING_CAUSES,
    add_attempt_to_case,
    create_case,
    get_immediate_cause,
    is_suspicious,
)
from keyatlas.features.review.incidents import (
    KINDS_BY_PRECEDENCE,
    RULES,
    CorrelationWindow,
    IncidentCorrelator,
)
from keyatlas.features.review.snooze_index import SnoozeIndex
from keyatlas.features.verification.reasons import OPT_OUT_REASONS, Reason
from model.verdict import Verdict
from store.review.cases import (
    Case,
    CaseAttempt,
    Cause,
    ChangeKind,
    Incident,
    IncidentKind,
    LoginSummary,
)

ABANDONMENT_TIMEOUT = timedelta(minutes=2)
# Without a limit, a client that always sent the same session label would make one endless case.
SESSION_WINDOW = timedelta(hours=1)
UNSCORED_WINDOW = timedelta(hours=24)
MIN_UNSCORED_ATTEMPTS = 3
MAX_CASE_ATTEMPTS = 1000
PRUNE_INTERVAL = timedelta(minutes=1)

# What later attempts must share to join: the kind of case, the user, and a session or source.
CaseKey = tuple[str, str | None, str | int | None]
_SESSION = "session"


@dataclass
class TriageResult:
    """What one batch changed. A membership of None removes the attempt from the watch list."""

    cases: dict[int, Case] = field(default_factory=dict)
    memberships: dict[int, CaseAttempt | None] = field(default_factory=dict)
    incidents: list[Incident] = field(default_factory=list)
    # In order, by kind and case: the time, the attempt and the incident.
    changes: dict[tuple[ChangeKind, int], tuple[datetime, int, int | None]] = field(
        default_factory=dict
    )


class Triage:
    """Holds the recent cases, and the watched attempts that may yet become one."""

    def __init__(
        self,
        cases: Sequence[Case],
        watched: Sequence[LoginSummary],
        incidents: Mapping[int | None, Incident],
        last_incident_seq: int,
    ) -> None:
        """Resume from the recent `cases`, their `incidents` and the `watched` attempts."""
        self._cases = {case.seq: case for case in cases}
        self._active_case_seqs = {key: case.seq for case in cases if (key := _get_case_key(case))}
        self._incident_kinds = {seq: each.kind for seq, each in incidents.items()}
        self._last_incident_seq = last_incident_seq
        self._uncertain: dict[CaseKey, list[LoginSummary]] = {}
        self._unscored: dict[CaseKey, list[LoginSummary]] = {}
        self._correlator = IncidentCorrelator()
        self._pruned_at: datetime | None = None
        self._result = TriageResult()
        self._unassigned: dict[CaseKey, list[LoginSummary]] = {}
        self._snoozes = SnoozeIndex([])
        self._restore_state(cases, watched, incidents)

    @property
    def due_at(self) -> datetime | None:
        """When the next uncertain session times out, unless another attempt arrives."""
        return next(
            (attempts[-1].at + ABANDONMENT_TIMEOUT for attempts in self._uncertain.values()), None
        )

    def list_abandoned_attempts(self, at: datetime) -> list[LoginSummary]:
        """Return the last attempt of each uncertain session that has timed out by `at`."""
        latest = (attempts[-1] for attempts in self._uncertain.values())
        return [attempt for attempt in latest if attempt.at + ABANDONMENT_TIMEOUT <= at]

    def process_batch(
        self,
        attempts: Sequence[LoginSummary],
        unassigned: Sequence[LoginSummary],
        snoozes: SnoozeIndex,
        until: datetime,
    ) -> TriageResult:
        """Process `attempts` in order, advance time to `until`, and return what changed.

        `unassigned` are the scored attempts, in no case yet, of sessions that may become one.
        """
        self._result, self._snoozes, self._unassigned = TriageResult(), snoozes, {}
        for attempt in unassigned:
            self._unassigned.setdefault(_get_session_key(attempt), []).append(attempt)
        for attempt in attempts:
            self._open_abandoned_cases(attempt.at)
            if OPT_OUT_REASONS.isdisjoint(attempt.reasons):
                self._process_attempt(attempt)
        self._open_abandoned_cases(until)
        if self._pruned_at is None or until - self._pruned_at > PRUNE_INTERVAL:
            self._prune_expired(until)
        return self._result

    def _process_attempt(self, attempt: LoginSummary) -> None:
        if attempt.verdict == Verdict.ACCEPTED:
            self._clear_corrected_unscored(attempt)
        key, cause = _get_session_key(attempt), get_immediate_cause(attempt)
        is_session_suspicious = key in self._uncertain or self._find_active_case(key, attempt)
        if cause == Cause.BURST and _should_join_burst_case(attempt) and not is_session_suspicious:
            key = (Cause.BURST, attempt.user_id, None)
        elif cause == Cause.UNSCORED and not is_session_suspicious:
            key = _get_unscored_key(attempt)
        if case := self._find_active_case(key, attempt):
            self._add_to_case(case, attempt)
        elif cause:
            self._open_case(key, [*self._uncertain.pop(key, []), attempt], cause, attempt.at)
        elif attempt.verdict == Verdict.ACCEPTED:
            self._remove_from_watch_list(self._uncertain.pop(key, []))
        elif attempt.verdict == Verdict.UNCERTAIN or key in self._uncertain:
            self._add_to_watch_list(self._uncertain, key, attempt)
        elif not _is_routine_unscored(attempt):
            self._process_unscored(attempt)

    def _process_unscored(self, attempt: LoginSummary) -> None:
        key = _get_unscored_key(attempt)
        if case := self._find_active_case(key, attempt):
            self._add_to_case(case, attempt)
            return
        self._drop_unscored(
            key, [other for other in self._unscored.get(key, []) if _is_stale(other, attempt.at)]
        )
        if len(self._add_to_watch_list(self._unscored, key, attempt)) >= MIN_UNSCORED_ATTEMPTS:
            self._open_case(key, self._unscored.pop(key), Cause.UNSCORED, attempt.at)
        elif attempt.source and not self._snoozes.find_active(attempt.user_id, attempt.at):
            window = self._correlator.get_window(IncidentKind.SOURCE, attempt.source, attempt.at)
            window.add_member(attempt.user_id, 1, attempt.at)
            self._update_incident(window, attempt.at)

    def _clear_corrected_unscored(self, accepted: LoginSummary) -> None:
        """Stop watching unscored attempts that the same client followed with an accepted one."""
        key = _get_unscored_key(accepted)
        corrected = [
            attempt
            for attempt in self._unscored.get(key, [])
            if (attempt.session, attempt.source, attempt.device)
            == (accepted.session, accepted.source, accepted.device)
            and accepted.at - attempt.at <= ABANDONMENT_TIMEOUT
        ]
        self._drop_unscored(key, corrected)
        for attempt in corrected:
            if attempt.source:
                window = self._correlator.get_window(
                    IncidentKind.SOURCE, attempt.source, accepted.at
                )
                window.members.pop(attempt.user_id, None)

    def _open_abandoned_cases(self, at: datetime) -> None:
        while (due_at := self.due_at) and due_at <= at:
            key = next(iter(self._uncertain))
            self._open_case(key, self._uncertain.pop(key), Cause.ABANDONED, due_at)

    def _find_active_case(self, key: CaseKey, attempt: LoginSummary) -> Case | None:
        case = self._cases.get(self._active_case_seqs.get(key, 0))
        max_duration = UNSCORED_WINDOW if key[0] == Cause.UNSCORED else SESSION_WINDOW
        has_room = (
            case and case.tries < MAX_CASE_ATTEMPTS and attempt.at - case.started_at <= max_duration
        )
        return case if has_room else None

    def _open_case(
        self, key: CaseKey, attempts: Sequence[LoginSummary], cause: Cause, at: datetime
    ) -> None:
        last = attempts[-1]
        earlier = [
            attempt
            for attempt in self._unassigned.get(key, [])
            if attempt.seq < last.seq
            and last.at - attempt.at <= SESSION_WINDOW / 2
            and self._is_unassigned(attempt)
        ]
        attempts = sorted(
            {attempt.seq: attempt for attempt in (*earlier, *attempts)}.values(),
            key=lambda other: other.seq,
        )
        case = create_case(attempts, cause, at, last.session if key[0] == _SESSION else None)
        case = replace(case, snooze_seq=self._find_snooze_seq(case, last))
        if _get_case_key(case) == key:
            self._active_case_seqs[key] = case.seq
        self._save_case(case, attempts)
        self._publish_change(ChangeKind.OPENED, case, last, at)

    def _add_to_case(self, case: Case, attempt: LoginSummary) -> None:
        case, kind = add_attempt_to_case(case, attempt), ChangeKind.GREW
        if case.snooze_seq and is_suspicious(attempt) and not self._find_snooze_seq(case, attempt):
            case, kind = replace(case, snooze_seq=None, raised_at=attempt.at), ChangeKind.OPENED
        self._save_case(case, [attempt])
        if not self._find_snooze_seq(case, attempt):
            self._publish_change(kind, case, attempt, attempt.at)

    def _find_snooze_seq(self, case: Case, attempt: LoginSummary) -> int | None:
        """Return the snooze that covers `attempt`. None covers a replay or scripted input."""
        snooze = (
            None
            if case.cause in SPOOFING_CAUSES
            else self._snoozes.find_active(attempt.user_id, attempt.at)
        )
        return snooze.seq if snooze else None

    def _publish_change(
        self, kind: ChangeKind, case: Case, attempt: LoginSummary, at: datetime
    ) -> None:
        if case.snooze_seq:
            return
        if (ChangeKind.OPENED, case.seq) not in self._result.changes:
            self._result.changes[kind, case.seq] = (at, attempt.seq, case.incident_seq)
        if is_suspicious(attempt):
            for window in self._correlator.add_case(case, burst=Reason.BURST in attempt.reasons):
                self._update_incident(window, at)

    def _update_incident(self, window: CorrelationWindow, at: datetime) -> None:
        """Move pending cases into the window's incident, unless theirs has higher precedence."""
        if not window.is_incident:
            return
        if window.kind == IncidentKind.SOURCE:
            self._open_unscored_from(window.subject, at)
        for seq in window.pop_pending_cases():
            case = self._cases.get(seq)
            if case is None or not self._can_move_to_incident(case, window.kind):
                continue
            incident = window.incident = window.incident or self._create_incident(window, at)
            self._save_case(replace(case, incident_seq=incident.seq), [])
            self._result.changes[ChangeKind.JOINED_INCIDENT, seq] = (
                at,
                case.last_seq,
                incident.seq,
            )

    def _open_unscored_from(self, source: str, at: datetime) -> None:
        """Open a case for each watched user of `source`, to catch password spraying."""
        earliest = at - RULES[IncidentKind.SOURCE].window
        sprayed = {
            key: self._unscored.pop(key)
            for key, attempts in list(self._unscored.items())
            if attempts[-1].source == source and attempts[-1].at >= earliest
        }
        for key, attempts in sprayed.items():
            self._open_case(key, attempts, Cause.UNSCORED, at)

    def _can_move_to_incident(self, case: Case, kind: IncidentKind) -> bool:
        current_kind = self._incident_kinds.get(case.incident_seq)
        return not current_kind or KINDS_BY_PRECEDENCE.index(kind) < KINDS_BY_PRECEDENCE.index(
            IncidentKind(current_kind)
        )

    def _create_incident(self, window: CorrelationWindow, at: datetime) -> Incident:
        self._last_incident_seq += 1
        incident = Incident(self._last_incident_seq, window.kind, window.subject, at)
        self._incident_kinds[incident.seq] = incident.kind
        self._result.incidents.append(incident)
        return incident

    def _save_case(self, case: Case, added: Sequence[LoginSummary]) -> None:
        self._cases[case.seq] = self._result.cases[case.seq] = case
        for attempt in added:
            self._result.memberships[attempt.seq] = CaseAttempt(
                attempt.seq, attempt.user_id, case.seq
            )

    def _is_unassigned(self, attempt: LoginSummary) -> bool:
        membership = self._result.memberships.get(attempt.seq)
        return membership is None or membership.case_seq is None

    def _add_to_watch_list(
        self, watched: dict[CaseKey, list[LoginSummary]], key: CaseKey, attempt: LoginSummary
    ) -> list[LoginSummary]:
        # Reinserted, so that the dictionary stays ordered by latest attempt.
        attempts = watched[key] = [*watched.pop(key, []), attempt]
        self._result.memberships[attempt.seq] = CaseAttempt(attempt.seq, attempt.user_id, None)
        return attempts

    def _remove_from_watch_list(self, attempts: Sequence[LoginSummary]) -> None:
        self._result.memberships.update(dict.fromkeys(attempt.seq for attempt in attempts))

    def _drop_unscored(self, key: CaseKey, attempts: Sequence[LoginSummary]) -> None:
        if attempts:
            self._remove_from_watch_list(attempts)
            self._unscored[key] = [
                attempt for attempt in self._unscored[key] if attempt not in attempts
            ]
            if not self._unscored[key]:
                del self._unscored[key]

    def _prune_expired(self, at: datetime) -> None:
        self._pruned_at = at
        for key, attempts in list(self._unscored.items()):
            self._drop_unscored(key, [attempt for attempt in attempts if _is_stale(attempt, at)])
        max_durations = {Cause.UNSCORED.value: UNSCORED_WINDOW}
        self._cases = {
            seq: case
            for seq, case in self._cases.items()
            if at - case.last_at <= max_durations.get(case.cause, SESSION_WINDOW)
        }
        self._active_case_seqs = {
            key: seq for key, seq in self._active_case_seqs.items() if seq in self._cases
        }
        in_use = {case.incident_seq for case in self._cases.values()}
        self._incident_kinds = {
            seq: kind for seq, kind in self._incident_kinds.items() if seq in in_use
        }
        self._correlator.prune_expired(at)

    def _restore_state(
        self,
        cases: Sequence[Case],
        watched: Sequence[LoginSummary],
        incidents: Mapping[int | None, Incident],
    ) -> None:
        for case in sorted(cases, key=lambda case: case.last_at):
            if case.snooze_seq is None and case.cause != Cause.REPORTED:
                incident = incidents.get(case.incident_seq)
                for window in self._correlator.add_case(case):
                    if incident and incident.kind == window.kind:
                        window.incident = incident
        for attempt in watched:
            if attempt.verdict == Verdict.UNCERTAIN or _get_session_key(attempt) in self._uncertain:
                self._add_to_watch_list(self._uncertain, _get_session_key(attempt), attempt)
                continue
            self._add_to_watch_list(self._unscored, _get_unscored_key(attempt), attempt)
            if attempt.source:
                self._correlator.get_window(
                    IncidentKind.SOURCE, attempt.source, attempt.at
                ).add_member(attempt.user_id, 1, attempt.at)


def _get_session_key(attempt: LoginSummary) -> CaseKey:
    """Return the case key of `attempt`'s session. With no label, it is its own session."""
    return (_SESSION, attempt.user_id, attempt.session or attempt.seq)


def _get_unscored_key(attempt: LoginSummary) -> CaseKey:
    """Return the case key by user or, since unknown names are not stored, by source."""
    return (Cause.UNSCORED, attempt.user_id, None if attempt.user_id else attempt.source)


def _get_case_key(case: Case) -> CaseKey | None:
    if case.session:
        return (_SESSION, case.user_id, case.session)
    if case.cause == Cause.UNSCORED:
        return (Cause.UNSCORED, case.user_id, None if case.user_id else case.source)
    return (Cause.BURST, case.user_id, None) if case.cause == Cause.BURST else None


def _should_join_burst_case(attempt: LoginSummary) -> bool:
    """Return whether `attempt` joins its user's one burst case rather than its session's."""
    return attempt.verdict == Verdict.ACCEPTED or attempt.session is None


def _is_routine_unscored(attempt: LoginSummary) -> bool:
    """Return whether a user's own password went unscored without departing from their habit."""
    return attempt.is_own_password and Reason.USUALLY_TYPED not in attempt.reasons


def _is_stale(attempt: LoginSummary, at: datetime) -> bool:
    return at - attempt.at > UNSCORED_WINDOW
