"""Correlates cases into incidents by account, source address or device."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from store.review.cases import Case, Cause, Incident, IncidentKind

_FLAG_CAUSES = (Cause.REPLAY, Cause.SCRIPTED, Cause.FLAGGED)
KINDS_BY_PRECEDENCE = list(IncidentKind)


@dataclass(frozen=True)
class CorrelationRule:
    """`min_count` is of attempts for an account, and of accounts for a source or a device."""

    min_count: int
    window: timedelta


RULES = {
    IncidentKind.SOURCE: CorrelationRule(5, timedelta(minutes=15)),
    IncidentKind.DEVICE: CorrelationRule(3, timedelta(hours=1)),
    IncidentKind.ACCOUNT: CorrelationRule(5, timedelta(hours=1)),
}


@dataclass
class CorrelationWindow:
    """Recent activity of one account, source or device. Its incident ends when it expires."""

    kind: IncidentKind
    subject: str
    last_at: datetime
    incident: Incident | None = None
    members: dict[Hashable, tuple[datetime, int]] = field(default_factory=dict)
    pending_cases: dict[int, datetime] = field(default_factory=dict)

    def add_member(self, member: Hashable, weight: int, at: datetime) -> None:
        """Count `member` with `weight`, replacing its earlier count and dropping expired ones."""
        self.last_at = max(self.last_at, at)
        if self.incident is None:
            earliest = self.last_at - RULES[self.kind].window
            self.members = {
                key: entry for key, entry in self.members.items() if entry[0] >= earliest
            }
            self.members[member] = (at, weight)

    @property
    def is_incident(self) -> bool:
        total = sum(weight for _, weight in self.members.values())
        return self.incident is not None or total >= RULES[self.kind].min_count

    def pop_pending_cases(self) -> list[int]:
        """Return and clear the seqs of the unexpired cases that have not joined the incident."""
        earliest = self.last_at - RULES[self.kind].window
        pending, self.pending_cases = self.pending_cases, {}
        return [seq for seq, at in pending.items() if at >= earliest]


class IncidentCorrelator:
    """The open correlation windows, by kind and subject."""

    def __init__(self) -> None:
        self._windows: dict[tuple[IncidentKind, str], CorrelationWindow] = {}

    def get_window(self, kind: IncidentKind, subject: str, at: datetime) -> CorrelationWindow:
        """Return the window of `subject`, starting a new one if the last had expired by `at`."""
        window = self._windows.get((kind, subject))
        if window is None or at - window.last_at > RULES[kind].window:
            window = self._windows[kind, subject] = CorrelationWindow(kind, subject, at)
        return window

    def add_case(self, case: Case, *, burst: bool = False) -> Iterator[CorrelationWindow]:
        """Add `case` to each window that it belongs to, and yield those in order of precedence."""
        subjects = {
            IncidentKind.SOURCE: case.source,
            IncidentKind.DEVICE: case.device if case.cause in _FLAG_CAUSES else None,
            IncidentKind.ACCOUNT: case.user_id,
        }
        for kind, subject in subjects.items():
            if subject:
                window = self.get_window(kind, subject, case.last_at)
                if kind == IncidentKind.ACCOUNT:
                    window.add_member(
                        case.seq, RULES[kind].min_count if burst else case.tries, case.last_at
                    )
                else:
                    window.add_member(case.user_id, 1, case.last_at)
                window.pending_cases[case.seq] = case.last_at
                yield window

    def prune_expired(self, at: datetime) -> None:
        """Drop the windows and pending cases that have expired by `at`."""
        for key, window in list(self._windows.items()):
            earliest = at - RULES[window.kind].window
            if window.last_at < earliest:
                del self._windows[key]
            elif window.pending_cases and next(iter(window.pending_cases.values())) < earliest:
                window.pending_cases = {
                    seq: case_at
                    for seq, case_at in window.pending_cases.items()
                    if case_at >= earliest
                }
