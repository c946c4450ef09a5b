"""A simulated client, which groups one claimed user's attempts into login sessions."""

from collections.abc import Iterable

from model.decision import AdaptationInput, DecisionResult, Probe, UserState, decide_attempt
from model.profile import AnyProfile
from model.verdict import Thresholds, Verdict

ATTEMPT_INTERVAL_S = 5.0


class SessionSimulator:
    """Submits attempts to `decide_attempt`. A session ends with any verdict but `uncertain`."""

    def __init__(
        self,
        profile: AnyProfile,
        thresholds: Thresholds,
        *,
        session_interval_s: float = 0.0,
        retry: bool = True,
    ) -> None:
        """Without `retry`, each attempt opens a new session."""
        self._thresholds = thresholds
        self._session_interval_s = session_interval_s
        self._retry = retry
        self._now_s = 0.0
        self._attempt_count = 0
        self.state = UserState(profile)
        self.outcomes: list[Verdict] = []  # the last verdict of each finished session

    def submit_attempt(
        self, risk: float, adaptation: AdaptationInput | None = None
    ) -> DecisionResult:
        """Return the decision on the next attempt of the open session."""
        session = str(len(self.outcomes))
        probe = Probe(self._attempt_count, risk, time_s=self._now_s, session=session)
        result, self.state = decide_attempt(
            self.state, probe, self._thresholds, adaptation=adaptation
        )
        self._now_s += ATTEMPT_INTERVAL_S
        self._attempt_count += 1
        if result.verdict != Verdict.UNCERTAIN or not self._retry:
            self.outcomes.append(result.verdict)
            self._now_s += self._session_interval_s
        return result

    def accepts_any(self, risks: Iterable[float]) -> bool:
        """Submit attempts until one is accepted, and return whether one was."""
        return any(self.submit_attempt(risk).verdict == Verdict.ACCEPTED for risk in risks)
