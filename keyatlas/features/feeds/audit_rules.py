"""Which audit records become feed events, and of what type and severity.

Every `Kind` has a rule in `KIND_RULES`, so a new action of a published kind is published without
further work. `ACTION_RULES` overrides that rule for one value of a record's `action` detail.
"""

from collections.abc import Collection
from dataclasses import dataclass

from keyatlas.features.feeds.ocsf import Severity
from store.audit.chain import AuditKind, AuditRecord
from store.feeds import AuditFilter


@dataclass(frozen=True)
class ChangeRule:
    """Publishes an Entity Management event of type `change.KIND` on the `changes` topic."""

    entity_type: str
    severity: Severity


@dataclass(frozen=True)
class AlertRule:
    """Publishes a Detection Finding of type `alert.NAME` on the `alerts` topic.

    `path` is the page on which staff act on the alert.
    """

    name: str
    title: str
    description: str
    severity: Severity = Severity.HIGH
    path: str = "/people"


type Rule = ChangeRule | AlertRule

# None means that the record is not published.
KIND_RULES: dict[AuditKind, Rule | None] = {
    AuditKind.ALERT: AlertRule(
        "other", "An alert about a user", "See the audit trail for its cause."
    ),
    AuditKind.ACCOUNT: ChangeRule("Account", Severity.MEDIUM),
    AuditKind.TOKEN: ChangeRule("Token", Severity.MEDIUM),
    AuditKind.SETTINGS: ChangeRule("Settings", Severity.MEDIUM),
    AuditKind.POLICY: ChangeRule("Policy", Severity.MEDIUM),
    AuditKind.CONSENT: ChangeRule("Consent", Severity.MEDIUM),
    AuditKind.SNOOZE: ChangeRule("Snooze", Severity.MEDIUM),
    AuditKind.ERASURE: ChangeRule("Erasure", Severity.MEDIUM),
    AuditKind.USER: ChangeRule("User", Severity.LOW),
    AuditKind.ENROLMENT: ChangeRule("Enrolment", Severity.LOW),
    AuditKind.PROFILE: ChangeRule("Profile", Severity.LOW),
    AuditKind.MODEL: ChangeRule("Model", Severity.LOW),
    AuditKind.BACKUP: ChangeRule("Backup", Severity.LOW),
    # Already published, as logins, case changes and audit heads.
    AuditKind.DECISION: None,
    AuditKind.REVIEW: None,
    AuditKind.SERVER: None,
    # These change neither protection nor access.
    AuditKind.ACCESS: None,
    AuditKind.ANNOTATION: None,
    AuditKind.ATTESTATION: None,
    AuditKind.CLOCK: None,
    AuditKind.EXPIRY: None,
    AuditKind.EXPORT: None,
    AuditKind.SEAL: None,
    AuditKind.SIGN_IN: None,
}
ACTION_RULES: dict[tuple[AuditKind, str], Rule | None] = {
    (AuditKind.ALERT, "withdrawal requested"): AlertRule(
        "withdrawal_requested",
        "Consent withdrawn",
        "The user's logins are no longer scored. Check that it was the user who withdrew.",
    ),
    (AuditKind.ALERT, "enrolment blocked"): AlertRule(
        "enrolment_blocked",
        "Enrolment entries unlike the user's",
        "Somebody else may be typing with the user's invitation link.",
    ),
    (AuditKind.USER, "suspended"): ChangeRule("User", Severity.MEDIUM),
    (AuditKind.USER, "left and suspended"): ChangeRule("User", Severity.MEDIUM),
    (AuditKind.BACKUP, "restored"): ChangeRule("Backup", Severity.MEDIUM),
    # Routine, and too frequent to be of use.
    (AuditKind.ENROLMENT, "typed"): None,
    (AuditKind.ENROLMENT, "entry rejected"): None,
    (AuditKind.ENROLMENT, "confirmed"): None,
    (AuditKind.PROFILE, "aged out"): None,
    (AuditKind.PROFILE, "taught by a confirmation"): None,
    (AuditKind.MODEL, "accuracy assessed"): None,
}
# The only details that leave the machine. Free text, such as a note, does not belong here.
PUBLISHED_DETAILS = frozenset(
    {
        "action",
        "count",
        "events_skipped",
        "label",
        "now",
        "number",
        "rejected",
        "retracted",
        "role",
        "setting",
        "since",
        "topics",
        "unsent",
        "until",
        "verified",
        "was",
    }
)


def get_rule(record: AuditRecord) -> Rule | None:
    """Return the rule for `record`, or None if it is not published."""
    kind = AuditKind(record.kind)
    return ACTION_RULES.get((kind, record.details.get("action", "")), KIND_RULES[kind])


def build_audit_filter(rule_types: Collection[type[Rule]]) -> AuditFilter:
    """Return the filter that selects the records whose rule is of one of `rule_types`."""
    return AuditFilter(
        kinds=[kind for kind, rule in KIND_RULES.items() if type(rule) in rule_types],
        overrides={key: type(rule) in rule_types for key, rule in ACTION_RULES.items()},
    )
