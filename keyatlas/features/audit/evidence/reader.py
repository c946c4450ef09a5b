"""Reads a period's evidence from one snapshot of the database."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from keyatlas.core.clock import get_utc_now
from keyatlas.core.context import AppContext
from keyatlas.core.errors import InvalidInputError, NotFoundError
from keyatlas.core.validation import check_period, parse_time_zone
from keyatlas.features.audit.evidence.schemas import (
    DOWNTIME_SENTENCES,
    AttemptEvidence,
    EvidenceOverview,
    EvidenceQuery,
    EvidenceTotals,
    OutageView,
)
from keyatlas.features.audit.uptime import compute_downtime
from keyatlas.features.review import schemas
from keyatlas.features.review.schemas import CaseView, StepView
from keyatlas.features.review.states import STATES, validate_states
from keyatlas.features.verification.login_view import LoginView
from model.verdict import Verdict
from store import configuration, login_search, models, outages
from store.audit import chain
from store.database import Cursor
from store.review import case_states, cases, reviews
from store.review.case_states import CaseFilter
from store.review.cases import Cause

CAUSES = tuple(cause.value for cause in Cause)
MAX_SAMPLE_SIZE = 1000
READ_BATCH_SIZE = 2000


class EvidenceReader:
    """Reads what `query` selects through one `cursor`, so that all parts are consistent."""

    def __init__(self, context: AppContext, cursor: Cursor, query: EvidenceQuery) -> None:
        _validate_query(query)
        self._cursor, self._query, self._serving = cursor, query, context.serving
        self._config = config = context.config
        self.user_id = config.get_user(query.user).id if query.user else None
        self.reviewer_ids = self._find_reviewer_ids(query.reviewer) if query.reviewer else []
        self._case_filter = CaseFilter(
            states=query.states,
            causes=query.causes,
            user_ids=[self.user_id] if self.user_id else [],
            reviewer_ids=self.reviewer_ids,
            start=query.start,
            end=query.end,
        )

    def read_overview(self, limit: int, offset: int = 0) -> EvidenceOverview:
        """Return one page of cases, newest first, with the totals, outages and snoozes."""
        cursor, query, config = self._cursor, self._query, self._config
        states = case_states.find_cases(
            cursor, self._case_filter, limit, riskiest_first=False, offset=offset
        )
        return EvidenceOverview(
            query=query,
            read_at=get_utc_now(),
            kept_since=get_utc_now() - timedelta(days=config.settings.retention_days),
            head=str(chain.get_chain_head(cursor)),
            totals=self.compute_totals(),
            cases=[CaseView.from_state(each, config) for each in states],
            outages=self._list_outages(),
            snoozes=schemas.load_snooze_views(cursor, config, query.start, query.end, self.user_id),
        )

    def compute_totals(self) -> EvidenceTotals:
        """Return the counts of the period's logins and of the matching cases."""
        cursor, query = self._cursor, self._query
        by_state, by_cause, by_reviewer = Counter[str](), Counter[str](), Counter[str]()
        group_counts = case_states.count_cases_by_group(cursor, self._case_filter)
        for each in group_counts:
            by_state[each.state] += each.cases
            by_cause[each.cause] += each.cases
            if each.reviewer_id:
                by_reviewer[self._config.get_label(each.reviewer_id)] += each.cases
        logins = login_search.count_verdicts(cursor, query.start, query.end, self.user_id)
        return EvidenceTotals(
            {verdict.value: logins.get(verdict, 0) for verdict in Verdict},
            {state: by_state[state] for state in STATES},
            {cause: by_cause[cause] for cause in CAUSES if by_cause[cause]},
            dict(by_reviewer.most_common()),
            sum(each.tries for each in group_counts),
            *case_states.compute_review_latency_s(cursor, self._case_filter),
        )

    def sample_accepted(self) -> list[AttemptEvidence]:
        """Return the query's seeded sample of accepted logins."""
        query = self._query
        seqs = login_search.sample_accepted(
            self._cursor, query.start, query.end, self.user_id, query.seed, query.sample_size
        )
        return self._load_attempt_evidence(
            seqs, schemas.load_cases_by_attempt(self._cursor, self._config, seqs)
        )

    def load_case_attempts(
        self, case_views: Sequence[CaseView]
    ) -> dict[int, list[AttemptEvidence]]:
        """Return each case's attempts, oldest first, by case seq."""
        members = cases.get_attempt_seqs_by_case(self._cursor, [case.seq for case in case_views])
        cases_by_attempt = {seq: case for case in case_views for seq in members.get(case.seq, [])}
        attempts: dict[int, list[AttemptEvidence]] = {case.seq: [] for case in case_views}
        for evidence in self._load_attempt_evidence(sorted(cases_by_attempt), cases_by_attempt):
            attempts[cases_by_attempt[evidence.login.seq].seq].append(evidence)
        return attempts

    def load_case_steps(self, case_views: Sequence[CaseView]) -> dict[int, list[StepView]]:
        """Return each case's review history, by case seq."""
        steps: dict[int, list[StepView]] = {case.seq: [] for case in case_views}
        rows = reviews.list_case_reviews(self._cursor, list(steps))
        for step in schemas.load_step_views(self._cursor, self._config, rows):
            steps[step.case_seq].append(step)
        return steps

    def _load_attempt_evidence(
        self, seqs: Sequence[int], cases_by_attempt: dict[int, CaseView]
    ) -> list[AttemptEvidence]:
        thresholds = configuration.get_thresholds_by_version(self._cursor)
        model_numbers = {
            version.id: version.number for version in models.list_model_versions(self._cursor)
        }
        evidence_items = []
        for offset in range(0, len(seqs), READ_BATCH_SIZE):
            for login in login_search.list_logins_by_seq(
                self._cursor, seqs[offset : offset + READ_BATCH_SIZE]
            ):
                decision = login.decision
                levels = thresholds.get(decision.thresholds_version or 0)
                evidence = AttemptEvidence(
                    login=LoginView.from_login(login, self._config),
                    case=cases_by_attempt.get(decision.seq),
                    model=None
                    if decision.comparator_version
                    else model_numbers.get(decision.model_id or ""),
                    comparator_version=decision.comparator_version,
                    accept_up_to=levels.accept if levels else None,
                    flag_above=levels.flag if levels else None,
                    profile_position=decision.profile_position,
                )
                evidence_items.append(evidence)
        return evidence_items

    def _list_outages(self) -> list[OutageView]:
        start, end = self._query.start, self._query.end
        intervals: list[tuple[datetime | None, datetime, str]] = [
            (each.began_at, each.ended_at, each.cause)
            for each in outages.list_outages_between(self._cursor, start, end)
        ]
        if not self._serving:
            heartbeat = outages.find_server_heartbeat(self._cursor)
            intervals.append(
                (
                    heartbeat.seen_at if heartbeat else None,
                    get_utc_now(),
                    compute_downtime(heartbeat),
                )
            )
        clipped = (
            OutageView(max(began_at or start, start), min(ended_at, end), DOWNTIME_SENTENCES[cause])
            for began_at, ended_at, cause in intervals
        )
        return [outage for outage in clipped if outage.seconds > 0]

    def _find_reviewer_ids(self, name: str) -> list[str]:
        config = self._config
        reviewer_ids = [each for each in config.find_ids(name) if each in config.labels]
        reviewer_ids += [
            reviewer_id
            for reviewer_id in case_states.list_reviewer_ids(self._cursor)
            if name in (reviewer_id, config.get_label(reviewer_id))
        ]
        if not reviewer_ids:
            raise NotFoundError(f"No account, token or reviewer is named {name!r}.")
        return list(dict.fromkeys(reviewer_ids))


def _validate_query(query: EvidenceQuery) -> None:
    parse_time_zone(query.zone)
    check_period(query.start, query.end)
    if not 0 <= query.sample_size <= MAX_SAMPLE_SIZE:
        raise InvalidInputError(
            f"A sample holds 0 to {MAX_SAMPLE_SIZE:,} logins, not {query.sample_size:,}."
        )
    if unknown := set(query.causes) - set(CAUSES):
        raise InvalidInputError(f"The cause {min(unknown)!r} is not one of {', '.join(CAUSES)}.")
    validate_states(query.states)
