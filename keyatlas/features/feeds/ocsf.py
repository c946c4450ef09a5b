"""Builds Open Cybersecurity Schema Framework events for logins, cases and audit checkpoints.

User input goes in dedicated fields, and never in a message or title, which receivers render.
"""

import ipaddress
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import IntEnum
from importlib.metadata import version
from typing import Any

from keyatlas.core.clock import get_utc_now
from keyatlas.core.identifiers import compute_digest, generate_id
from keyatlas.features.review.labels import CAUSE_DESCRIPTIONS, CAUSE_TITLES
from keyatlas.features.review.schemas import ChangeView, format_attempt_path
from keyatlas.features.verification.reasons import REASON_DESCRIPTIONS
from model.verdict import Verdict
from store.feeds import AuditCheckpoint, PublishedLogin
from store.review.case_states import ReviewState
from store.review.cases import Cause, ChangeKind

OCSF_VERSION = "1.8.0"
PRODUCT = {"name": "keyatlas", "vendor_name": "keyatlas", "version": version("keyatlas")}
MAX_IP_LENGTH = 40

Fields = dict[str, Any]
# An OCSF enum value: its id and its caption.
Code = tuple[int, str]


class Severity(IntEnum):
    INFORMATIONAL = 1
    LOW = 2
    MEDIUM = 3
    HIGH = 4


@dataclass(frozen=True)
class EventClass:
    code: Code
    category: Code
    profiles: tuple[str, ...] = ()


_AUTHENTICATION = EventClass(
    (3002, "Authentication"), (3, "Identity & Access Management"), ("security_control",)
)
DETECTION_FINDING = EventClass((2004, "Detection Finding"), (2, "Findings"), ("incident",))
_BASE = EventClass((0, "Base Event"), (0, "Uncategorized"))

FINDING_CREATE, FINDING_UPDATE, FINDING_CLOSE, _OTHER = (
    (1, "Create"),
    (2, "Update"),
    (3, "Close"),
    (99, "Other"),
)
STATUS_NEW, _RESOLVED, _SUPPRESSED = (1, "New"), (4, "Resolved"), (3, "Suppressed")
_LOGIN_OUTCOMES: dict[str, tuple[Code, Severity]] = {
    Verdict.ACCEPTED: ((1, "Success"), Severity.INFORMATIONAL),
    Verdict.UNCERTAIN: ((99, "Uncertain"), Severity.LOW),
    Verdict.FLAGGED: ((2, "Failure"), Severity.MEDIUM),
    Verdict.UNSCORED: ((0, "Unknown"), Severity.LOW),
}
_CASE_SEVERITIES: dict[str, Severity] = {
    Cause.REPLAY: Severity.HIGH,
    Cause.SCRIPTED: Severity.HIGH,
    Cause.FLAGGED: Severity.MEDIUM,
    Cause.BURST: Severity.MEDIUM,
}
_CASE_OUTCOMES: dict[str, tuple[Code, Code]] = {
    "impostor": (_RESOLVED, (2, "True Positive")),
    "genuine": (_RESOLVED, (1, "False Positive")),
    "dismissed": (_SUPPRESSED, (3, "Disregard")),
}
_CHANGE_MESSAGES: dict[str, str] = {
    ChangeKind.GREW: "More tries have joined the case.",
    ChangeKind.JOINED_INCIDENT: "The case is part of an incident.",
    ChangeKind.REVIEW_UNDONE: "The review was undone.",
}


@dataclass(frozen=True)
class EventOrigin:
    """The server's base URL for links, and the labels of all its events."""

    url: str
    labels: Sequence[str] = ()


@dataclass(frozen=True)
class FeedEvent:
    """An OCSF event, with the id, type and time that a webhook's envelope repeats."""

    id: str
    type: str
    at: datetime
    ocsf: Fields
    case_change: ChangeView | None = None


def serialise_json(fields: Fields) -> str:
    """Return compact ASCII JSON, so that no character in a name can act as a line separator."""
    return json.dumps(fields, separators=(",", ":"), allow_nan=False)


def build_login_event(login: PublishedLogin, user: str | None, origin: EventOrigin) -> FeedEvent:
    """Return the Authentication event for `login`. `user` is None for an unknown name."""
    status, severity = _LOGIN_OUTCOMES[login.verdict]
    fields = {
        **encode_enum("status", status),
        "status_code": login.verdict,
        "status_detail": " ".join(
            REASON_DESCRIPTIONS.get(reason, reason) for reason in login.reasons
        ),
        "message": f"Typing rhythm of a login: {login.verdict}.",
        "risk_score": _round_risk(login.risk),
        "user": build_user(user),
        "service": {"name": login.application or PRODUCT["name"]},
        "session": {"uid": login.session},
        "src_endpoint": _build_endpoint(login.source, login.device),
        "metadata": {"original_event_uid": login.id},
        "unmapped": {
            "attempt": login.seq,
            "reasons": login.reasons,
            "url": origin.url + format_attempt_path(login.seq),
        },
    }
    uid, kind = compute_uid("login", login.seq, login.at), f"login.{login.verdict}"
    return build_event(uid, kind, login.at, _AUTHENTICATION, (1, "Logon"), severity, origin, fields)


def build_case_event(change: ChangeView, origin: EventOrigin) -> FeedEvent:
    """Return the Detection Finding for a change to a case."""
    case, incident, step = change.case, change.incident, change.step
    review = step if change.kind == ChangeKind.REVIEWED else None
    is_opened = change.kind == ChangeKind.OPENED
    state = review.action if review else ReviewState.OPEN if is_opened else case.state
    status, verdict = _CASE_OUTCOMES.get(state, (STATUS_NEW, None))
    is_reopened = (
        change.kind == ChangeKind.GREW and state == ReviewState.OPEN and bool(case.outcome)
    )
    is_alert = is_opened or is_reopened or change.kind == ChangeKind.JOINED_INCIDENT
    message = _CHANGE_MESSAGES.get(change.kind, CAUSE_DESCRIPTIONS[case.cause])
    incident_uid = incident and compute_uid("incident", incident.seq, incident.opened_at)
    fields = {
        **encode_enum("status", status),
        **(encode_enum("verdict", verdict) if verdict else {}),
        "is_alert": is_alert and case.cause != Cause.REPORTED,
        "message": f"The case was reviewed: {review.action}." if review else message,
        "risk_score": _round_risk(case.risk),
        "count": case.tries,
        "start_time": to_epoch_ms(case.started_at),
        "end_time": to_epoch_ms(case.last_at),
        "finding_info": {
            "uid": compute_uid("case", case.seq, case.raised_at),
            "title": f"Typing rhythm: {CAUSE_TITLES[case.cause]}",
            "desc": CAUSE_DESCRIPTIONS[case.cause],
            "types": [case.cause],
            "analytic": {"name": "Keystroke dynamics", **encode_enum("type", (2, "Behavioral"))},
            "created_time": to_epoch_ms(case.raised_at),
            "src_url": origin.url + format_attempt_path(change.attempt_seq),
        },
        "evidences": [_build_evidence(change)],
        "assignee": {"name": case.assignee},
        "src_url": origin.url + (incident or case).path,
        "metadata": {"correlation_uid": incident_uid},
        "unmapped": {
            "case": case.seq,
            "attempt": change.attempt_seq,
            "provisional": case.provisional,
            "reviewer": step and step.by,
            "incident": incident
            and {"kind": incident.kind, "title": incident.title, "subject": incident.subject},
        },
    }
    in_incident = incident or case.incident_seq
    is_severe = in_incident or state == "impostor"
    severity = Severity.HIGH if is_severe else _CASE_SEVERITIES.get(case.cause, Severity.LOW)
    activity = FINDING_CLOSE if review else FINDING_CREATE if is_opened else FINDING_UPDATE
    uid, kind = (
        compute_uid("change", change.seq, change.at),
        f"case.{change.kind}",
    )
    event = build_event(uid, kind, change.at, DETECTION_FINDING, activity, severity, origin, fields)
    return replace(event, case_change=change)


def build_checkpoint_event(checkpoint: AuditCheckpoint, origin: EventOrigin) -> FeedEvent:
    """Return the event that publishes a head of the audit chain."""
    fields = {
        "message": f"The audit chain ends at {checkpoint.head}.",
        "unmapped": {"audit_head": checkpoint.head, "cause": checkpoint.cause},
    }
    uid, at = compute_uid("head", checkpoint.seq, checkpoint.noted_at), checkpoint.noted_at
    return build_event(uid, "audit.head", at, _BASE, _OTHER, Severity.INFORMATIONAL, origin, fields)


def build_test_event(origin: EventOrigin) -> FeedEvent:
    """Return a test event with a random uid."""
    fields = {"message": "An administrator asked for this test event. It reports no login."}
    uid = f"test_{generate_id()}"
    return build_event(
        uid, "feed.test", get_utc_now(), _BASE, _OTHER, Severity.INFORMATIONAL, origin, fields
    )


def build_event(
    uid: str,
    kind: str,
    at: datetime,
    event_class: EventClass,
    activity: Code,
    severity: Severity,
    origin: EventOrigin,
    fields: Fields,
) -> FeedEvent:
    """Return an event with the common OCSF attributes and the non-empty `fields`."""
    (class_uid, class_name), (activity_id, activity_name) = event_class.code, activity
    ocsf = {
        "time": to_epoch_ms(at),
        "class_uid": class_uid,
        "class_name": class_name,
        "category_uid": event_class.category[0],
        "category_name": event_class.category[1],
        "activity_id": activity_id,
        "activity_name": activity_name,
        "type_uid": class_uid * 100 + activity_id,
        "type_name": f"{class_name}: {activity_name}",
        **encode_enum("severity", (severity.value, severity.name.title())),
        **fields,
        "metadata": {
            "uid": uid,
            "event_code": kind,
            "version": OCSF_VERSION,
            "product": PRODUCT,
            "profiles": list(event_class.profiles),
            "labels": list(origin.labels),
            **fields.get("metadata", {}),
        },
    }
    return FeedEvent(uid, kind, at, _drop_empty_fields(ocsf))


def compute_uid(kind: str, seq: int, at: datetime) -> str:
    """Return a stable event uid. `at` distinguishes rows that share a `seq` across a restore."""
    return f"{kind}_{compute_digest(kind, seq, at.astimezone(UTC).isoformat()).hex}"


def _build_evidence(change: ChangeView) -> Fields:
    case = change.case
    return _drop_empty_fields(
        {
            "user": build_user(case.user),
            "actor": {"session": {"uid": case.session}},
            "src_endpoint": _build_endpoint(case.source, case.device),
            "dst_endpoint": {"svc_name": case.application},
        }
    )


def build_user(name: str | None) -> Fields:
    """Return an OCSF user. An unknown name is never stored, but OCSF requires a name or a uid."""
    if name is None:
        return {"uid": "unknown", **encode_enum("type", (0, "Unknown"))}
    return {"name": name, **encode_enum("type", (1, "User"))}


def _build_endpoint(source: str | None, device: str | None) -> Fields:
    return {"ip" if _is_ip(source or "") else "name": source, "uid": device}


def _is_ip(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    # An IPv6 zone can be any text.
    return len(text) <= MAX_IP_LENGTH and "%" not in text


def encode_enum(name: str, code: Code) -> Fields:
    """Return the OCSF attribute pair `NAME_id` and `NAME`."""
    return {f"{name}_id": code[0], name: code[1]}


def _drop_empty_fields(fields: Fields) -> Fields:
    """Remove empty values recursively, because OCSF does not allow nulls."""
    inner = ((k, _drop_empty_fields(v) if isinstance(v, dict) else v) for k, v in fields.items())
    return {name: value for name, value in inner if value not in (None, "", [], {})}


def _round_risk(risk: float | None) -> int | None:
    return None if risk is None else round(risk)


def to_epoch_ms(timestamp: datetime) -> int:
    """Return `timestamp` as Unix time in milliseconds."""
    return int(timestamp.timestamp() * 1000)
