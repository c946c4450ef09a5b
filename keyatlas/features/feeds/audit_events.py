"""Converts audit records to OCSF events, by the rules in `audit_rules`."""

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.features.feeds.audit_rules import PUBLISHED_DETAILS, AlertRule, ChangeRule, get_rule
from keyatlas.features.feeds.ocsf import (
    DETECTION_FINDING,
    FINDING_CREATE,
    STATUS_NEW,
    Code,
    EventClass,
    EventOrigin,
    FeedEvent,
    Fields,
    build_event,
    build_user,
    compute_uid,
    encode_enum,
    to_epoch_ms,
)
from store.audit.chain import AuditRecord

ENTITY_MANAGEMENT = EventClass((3004, "Entity Management"), (3, "Identity & Access Management"))
DEFAULT_ACTIVITY: Code = (3, "Update")
ACTIVITIES: dict[str, Code] = {
    **dict.fromkeys(("created", "invited", "imported", "made", "feed added"), (1, "Create")),
    **dict.fromkeys(("removed", "revoked", "deleted", "feed removed"), (4, "Delete")),
    **dict.fromkeys(("suspended", "feed paused"), (12, "Suspend")),
    **dict.fromkeys(("resumed", "feed resumed"), (13, "Resume")),
}


def build_audit_event(
    record: AuditRecord, config: ConfigSnapshot, origin: EventOrigin
) -> FeedEvent:
    """Return the event for `record`. Raise `ValueError` if no rule publishes it."""
    rule = get_rule(record)
    if rule is None:
        raise ValueError(f"Audit record seq={record.seq} kind={record.kind!r} has no rule.")
    if isinstance(rule, ChangeRule):
        code, event_class = f"change.{record.kind}", ENTITY_MANAGEMENT
        activity = ACTIVITIES.get(record.details.get("action", ""), DEFAULT_ACTIVITY)
        fields = _build_change_fields(record, rule, config)
    else:
        code, event_class, activity = f"alert.{rule.name}", DETECTION_FINDING, FINDING_CREATE
        fields = _build_alert_fields(record, rule, config, origin)
    details = {name: value for name, value in record.details.items() if name in PUBLISHED_DETAILS}
    fields["unmapped"] = {"audit_record": record.seq, **details}
    uid = compute_uid("audit", record.seq, record.recorded_at)
    return build_event(
        uid, code, record.recorded_at, event_class, activity, rule.severity, origin, fields
    )


def _build_change_fields(record: AuditRecord, rule: ChangeRule, config: ConfigSnapshot) -> Fields:
    setting = record.details.get("setting")
    name = config.get_label(record.subject_id) if record.subject_id else setting
    action = f"{setting} changed" if setting else record.details.get("action", "changed")
    return {
        **encode_enum("status", (1, "Success")),
        "message": f"{rule.entity_type}: {action}.",
        "actor": _build_actor(record, config),
        "entity": {"uid": record.subject_id, "name": name or record.kind, "type": rule.entity_type},
    }


def _build_alert_fields(
    record: AuditRecord, rule: AlertRule, config: ConfigSnapshot, origin: EventOrigin
) -> Fields:
    user = build_user(config.names.get(record.subject_id or ""))
    return {
        **encode_enum("status", STATUS_NEW),
        "is_alert": True,
        "message": rule.description,
        "finding_info": {
            "uid": compute_uid("alert", record.seq, record.recorded_at),
            "title": rule.title,
            "desc": rule.description,
            "types": [rule.name],
            "created_time": to_epoch_ms(record.recorded_at),
            "src_url": origin.url + rule.path,
        },
        "evidences": [{"user": user, "actor": _build_actor(record, config)}],
        "src_url": origin.url + rule.path,
    }


def _build_actor(record: AuditRecord, config: ConfigSnapshot) -> Fields:
    return {"user": {"uid": record.actor_id, "name": config.get_label(record.actor_id)}}
