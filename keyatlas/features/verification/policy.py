"""An application's policy, which maps a decision's verdict and reasons to an action."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.names import normalise_name
from store.policies import PolicyRow

DEFAULT_PASS_MINUTES = 60


class Action(StrEnum):
    """What the application should do with a login, from the most lenient to the strictest."""

    ALLOW = "allow"
    STEP_UP = "step_up"
    DENY = "deny"


class PolicyMode(StrEnum):
    """In `monitor` mode every action is `allow`. In `enforce` mode the rules apply."""

    MONITOR = "monitor"
    ENFORCE = "enforce"


# A condition is `VERDICT` or `VERDICT.REASON`. A reason alone would let a rule about an incidental
# reason, such as `without_return`, override a flag.
DEFAULT_RULES: Mapping[str, Action] = {
    "accepted": Action.ALLOW,
    "uncertain": Action.STEP_UP,
    "flagged": Action.STEP_UP,
    "flagged.replay": Action.DENY,
    "flagged.scripted": Action.DENY,
    "unscored": Action.STEP_UP,
    "unscored.exempt": Action.ALLOW,
    "unscored.suspended": Action.ALLOW,
}


@dataclass(frozen=True)
class Policy:
    """One application's policy. `rules` holds the defaults too.

    Forward auth uses the rest: `origins` are the application's registered addresses,
    `pass_minutes` is the lifetime of a passed challenge, and `proxy_step_up` is whether the proxy
    has a second factor.
    """

    application: str
    mode: PolicyMode = PolicyMode.MONITOR
    rules: dict[str, Action] = field(default_factory=lambda: dict(DEFAULT_RULES))
    origins: tuple[str, ...] = ()
    pass_minutes: int = DEFAULT_PASS_MINUTES
    proxy_step_up: bool = False

    @property
    def is_enforced(self) -> bool:
        """Whether the rules apply."""
        return self.mode == PolicyMode.ENFORCE

    @classmethod
    def from_row(cls, row: PolicyRow) -> Self:
        """Return the policy that `row` stores."""
        rules = {key: Action(value) for key, value in json.loads(row.rules_json).items()}
        return cls(
            row.application,
            PolicyMode(row.mode),
            rules,
            tuple(row.origins),
            row.pass_minutes,
            row.proxy_step_up,
        )

    def to_row(self) -> PolicyRow:
        """Return the row to store. It has every rule, so that no upgrade changes a policy."""
        return PolicyRow(
            normalise_name(self.application),
            self.application,
            self.mode.value,
            json.dumps(self.rules),
            list(self.origins),
            self.pass_minutes,
            self.proxy_step_up,
        )

    def apply_rules(self, verdict: str, reasons: Sequence[str]) -> Action:
        """Return the strictest action among the reasons' rules, or else the verdict's action."""
        conditions = (f"{verdict}.{reason}" for reason in reasons)
        actions = (self.rules[condition] for condition in conditions if condition in self.rules)
        return max(actions, key=list(Action).index, default=self.rules[verdict])


def find_policy(config: ConfigSnapshot, application: str | None) -> Policy | None:
    """Return the policy of `application`, in any letter case, or None."""
    row = config.policies.get(normalise_name(application or ""))
    return Policy.from_row(row) if row else None


def resolve_action(
    config: ConfigSnapshot, application: str | None, verdict: str, reasons: Sequence[str]
) -> Action:
    """Return the action for a decision. It is `allow` unless `application` enforces a policy."""
    policy = find_policy(config, application)
    if policy is None or not policy.is_enforced:
        return Action.ALLOW
    return policy.apply_rules(verdict, reasons)
