"""The server's metrics in the Prometheus text format. No label contains user input."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from keyatlas.core.clock import get_utc_now
from keyatlas.core.permissions import SERVER_ACTOR, WATCHERS, Actor, operation
from keyatlas.features.feeds.context import FeedsContext
from keyatlas.features.feeds.service.feeds import list_feeds
from keyatlas.features.review.service.cases import count_cases
from keyatlas.features.verification.service.devices import list_agent_statuses
from store.errors import StoreError


@operation(WATCHERS)
def read_metrics(context: FeedsContext, actor: Actor) -> bytes:
    """Return the metrics as text. The `wall` role, which cannot read names, is sufficient."""
    return generate_latest(context.login_metrics.registry) + generate_latest(
        _StateCollector(context)
    )


@dataclass(frozen=True)
class _StateCollector:
    context: FeedsContext

    def collect(self) -> Iterator[Metric]:
        # A scrape matters most when the database fails, so unreadable metrics are omitted.
        for read in (self._collect_cases, self._collect_agents, self._collect_feeds):
            with suppress(StoreError):
                yield from read()
        if model := self.context.config.model:
            age_s = (get_utc_now() - model.created_at).total_seconds()
            yield _build_gauge(
                "model_age_seconds", "Time since the current model was trained", age_s
            )
        failing = self.context.database.is_failing
        yield _build_gauge("database_failing", "1 while the database cannot be written", failing)

    def _collect_cases(self) -> Iterator[Metric]:
        counts = count_cases(self.context, SERVER_ACTOR)
        yield _build_labelled_gauge("cases", "Cases by review state", "state", counts)

    def _collect_agents(self) -> Iterator[Metric]:
        states = Counter(agent.state for agent in list_agent_statuses(self.context))
        yield _build_gauge(
            "agents_listening", "Agents whose heartbeats are on time", states["listening"]
        )
        yield _build_gauge(
            "agents_overdue", "Agents that fell silent with no goodbye", states["silent"]
        )

    def _collect_feeds(self) -> Iterator[Metric]:
        feeds = list_feeds(self.context, SERVER_ACTOR)
        backlogs = {feed.id: feed.backlog for feed in feeds}
        yield _build_labelled_gauge("feed_backlog", "Events waiting to be sent", "feed", backlogs)
        for state in ("failing", "paused"):
            flags = {feed.id: feed.state == state for feed in feeds}
            yield _build_labelled_gauge(
                f"feed_{state}", f"1 while the feed is {state}", "feed", flags
            )
        sent = CounterMetricFamily("keyatlas_feed_delivered", "Events delivered", labels=["feed"])
        failed = CounterMetricFamily("keyatlas_feed_failures", "Failed sends", labels=["feed"])
        for feed in feeds:
            sent.add_metric([feed.id], feed.delivered)
            failed.add_metric([feed.id], feed.failures)
        yield from (sent, failed)


def _build_gauge(name: str, description: str, value: float) -> Metric:
    return GaugeMetricFamily(f"keyatlas_{name}", description, value)


def _build_labelled_gauge(
    name: str, description: str, label: str, values: Mapping[str, float]
) -> Metric:
    family = GaugeMetricFamily(f"keyatlas_{name}", description, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
