"""Prometheus metrics of the login queue."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from keyatlas.features.verification.reasons import REASON_DESCRIPTIONS
from model.verdict import Verdict
from store.attempts import Decision

LATENCY_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class LoginMetrics:
    """The metrics and their registry.

    Every labelled series is created at zero, because `rate()` misses a series' first increment.
    """

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        verdicts = Counter("keyatlas_attempts", "Login attempts", ["verdict"], registry=registry)
        reasons = Counter(
            "keyatlas_attempt_reasons", "Reasons given for verdicts", ["reason"], registry=registry
        )
        self._verdicts = {str(label): verdicts.labels(label) for label in Verdict}
        self._reasons = {str(label): reasons.labels(label) for label in REASON_DESCRIPTIONS}
        self.not_stored = Counter(
            "keyatlas_attempts_not_stored",
            "Attempts turned away by a full queue or a failure",
            registry=registry,
        )
        self._latency_s = Histogram(
            "keyatlas_answer_seconds",
            "From joining the login queue until the decision is on disk",
            buckets=LATENCY_BUCKETS_S,
            registry=registry,
        )
        self.queue_depth = Gauge(
            "keyatlas_login_queue_depth", "Attempts waiting to be judged", registry=registry
        )

    def record_decision(self, decision: Decision, latency_s: float) -> None:
        """Count the verdict and reasons of `decision`, and observe `latency_s`."""
        self._latency_s.observe(latency_s)
        self._verdicts[decision.verdict].inc()
        for reason in self._reasons.keys() & decision.reasons:
            self._reasons[reason].inc()
