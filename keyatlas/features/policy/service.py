"""Operations that edit an application's policy, and preview it on last week's logins."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta

from keyatlas.core.clock import get_utc_now
from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.context import AppContext
from keyatlas.core.errors import InvalidInputError, NotFoundError
from keyatlas.core.names import normalise_name, validate_name
from keyatlas.core.permissions import ADMINS, STAFF, Actor, operation
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.policy.validation import merge_rules, normalise_origin, parse_choice
from keyatlas.features.verification.policy import Action, Policy, PolicyMode, find_policy
from store import policies
from store.audit.chain import AuditKind
from store.policies import DecisionCount
from store.rows import insert

PREVIEW_PERIOD = timedelta(days=7)
MAX_PASS_MINUTES = 12 * 60
MAX_ORIGIN_COUNT = 20


@dataclass(frozen=True)
class ActionTotal:
    """The attempts that would have had one action, and the known users who made them."""

    attempt_count: int
    user_count: int


@dataclass(frozen=True)
class PreviewRow:
    """The attempts with one verdict and list of reasons, and the action for them."""

    verdict: str
    reasons: list[str]
    action: Action
    attempt_count: int
    user_count: int


@dataclass(frozen=True)
class PolicyPreview:
    """What enforcement would have done since `since`. `rows` has the most frequent first."""

    application: str
    since: datetime
    attempt_count: int
    totals: dict[Action, ActionTotal]
    rows: list[PreviewRow]


@operation(STAFF)
def list_policies(context: AppContext, actor: Actor) -> list[Policy]:
    """Return every stored policy, sorted by application."""
    return [Policy.from_row(row) for row in context.config.policies.values()]


@operation(STAFF)
def list_applications(context: AppContext, actor: Actor) -> list[str]:
    """Return the applications that have a policy, then those only seen in `PREVIEW_PERIOD`."""
    with context.database.read() as cursor:
        counts = policies.count_decisions_since(cursor, get_utc_now() - PREVIEW_PERIOD)
    names = {key: row.application for key, row in context.config.policies.items()}
    for application in sorted({count.application.strip() for count in counts} - {""}):
        names.setdefault(normalise_name(application), application)
    return list(names.values())


@operation(STAFF)
def read_policy(context: AppContext, actor: Actor, application: str) -> Policy:
    """Return the policy of `application`, or the default policy if it has none."""
    return _get_policy_or_default(context.config, application)


@operation(ADMINS)
def set_policy(
    context: AppContext,
    actor: Actor,
    application: str,
    *,
    mode: str | None = None,
    rules: Mapping[str, str] | None = None,
    origins: Sequence[str] | None = None,
    pass_minutes: int | None = None,
    proxy_step_up: bool | None = None,
) -> Policy:
    """Create or change the policy of `application`, and return it. None keeps a value.

    `rules` is merged into the existing rules, where the action `default` restores a default.
    `origins` replaces the registered origins.
    """
    if pass_minutes is not None and not 1 <= pass_minutes <= MAX_PASS_MINUTES:
        raise InvalidInputError(f"pass_minutes={pass_minutes} must be 1 to {MAX_PASS_MINUTES}.")
    if origins is not None and len(origins) > MAX_ORIGIN_COUNT:
        raise InvalidInputError(f"A policy has at most {MAX_ORIGIN_COUNT} origins: {len(origins)}.")
    with context.begin_unit_of_work(actor) as unit_of_work:
        current = _get_policy_or_default(context.config, application)
        policy = Policy(
            current.application,
            current.mode if mode is None else parse_choice(PolicyMode, "mode", mode),
            merge_rules(current.rules, rules or {}),
            current.origins if origins is None else _normalise_origins(origins),
            pass_minutes or current.pass_minutes,
            current.proxy_step_up if proxy_step_up is None else proxy_step_up,
        )
        if policy != (stored := find_policy(context.config, application)):
            row = policy.to_row()
            policies.delete_policy(unit_of_work.cursor, row.id)
            insert(unit_of_work.cursor, [row])
            _audit_change(unit_of_work, policy.application, stored, policy)
    return policy


@operation(ADMINS)
def delete_policy(context: AppContext, actor: Actor, application: str) -> None:
    """Delete the policy of `application`. Its action becomes `allow`, and forward auth refuses."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        policy = find_policy(context.config, application)
        if policy is None:
            raise NotFoundError(f"application={application!r} has no policy.")
        policies.delete_policy(unit_of_work.cursor, policy.to_row().id)
        _audit_change(unit_of_work, policy.application, policy, None)


@operation(STAFF)
def preview_policy(
    context: AppContext, actor: Actor, application: str, rules: Mapping[str, str] | None = None
) -> PolicyPreview:
    """Return what enforcing the policy, with `rules` merged in, would have done last week."""
    policy = _get_policy_or_default(context.config, application)
    policy = replace(policy, rules=merge_rules(policy.rules, rules or {}))
    since, policy_id = get_utc_now() - PREVIEW_PERIOD, normalise_name(application)
    with context.database.read() as cursor:
        counts = policies.count_decisions_since(cursor, since)
    counts = [count for count in counts if normalise_name(count.application) == policy_id]
    by_decision: defaultdict[tuple[str, ...], list[DecisionCount]] = defaultdict(list)
    by_action: dict[Action, list[DecisionCount]] = {action: [] for action in Action}
    for count in counts:
        by_decision[count.verdict, *count.reasons].append(count)
        by_action[policy.apply_rules(count.verdict, count.reasons)].append(count)
    rows = [
        PreviewRow(
            verdict, reasons, policy.apply_rules(verdict, reasons), **asdict(_sum_counts(group))
        )
        for (verdict, *reasons), group in sorted(by_decision.items())
    ]
    return PolicyPreview(
        policy.application,
        since,
        _sum_counts(counts).attempt_count,
        {action: _sum_counts(group) for action, group in by_action.items()},
        sorted(rows, key=lambda row: -row.attempt_count),
    )


def _get_policy_or_default(config: ConfigSnapshot, application: str) -> Policy:
    return find_policy(config, application) or Policy(validate_name(application))


def _normalise_origins(origins: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted({normalise_origin(origin) for origin in origins}))


def _sum_counts(counts: Sequence[DecisionCount]) -> ActionTotal:
    user_ids = {count.user_id for count in counts if count.user_id}
    return ActionTotal(sum(count.attempt_count for count in counts), len(user_ids))


def _audit_change(
    unit_of_work: UnitOfWork, application: str, before: Policy | None, after: Policy | None
) -> None:
    unit_of_work.add_audit_event(
        AuditKind.POLICY,
        action="removed" if after is None else "changed" if before else "created",
        label=application,
        was=before and _describe_policy(before),
        now=after and _describe_policy(after),
    )


def _describe_policy(policy: Policy) -> str:
    return " ".join(
        [
            f"mode={policy.mode}",
            *(f"{condition}={action}" for condition, action in policy.rules.items()),
            *(f"origin={origin}" for origin in policy.origins),
            f"pass_minutes={policy.pass_minutes} proxy_step_up={policy.proxy_step_up}",
        ]
    )
