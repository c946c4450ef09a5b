"""Export of one user's personal data, by staff or through the user's invitation link."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from keyatlas.core.clock import get_utc_now
from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.permissions import ADMINS, ENROLLEES, STAFF, Actor, operation
from keyatlas.core.spreadsheet import to_csv
from keyatlas.features.audit.service.trail import TrailEntry
from keyatlas.features.enrolment.state import get_enrollee
from keyatlas.features.privacy.context import PrivacyContext
from keyatlas.features.privacy.mentions import MentionSearch
from keyatlas.features.review.schemas import export_user_reviews
from keyatlas.features.verification.login_view import LoginView
from store import attempts, profile_log
from store.attempts import Attempt, Purpose
from store.audit import chain
from store.audit.chain import AuditKind
from store.database import Cursor
from store.directory_entries import find_user_entry
from store.identities import User
from store.profile_log import ProfileAction, ProfileLogEntry

RELEASE_DURATION = timedelta(days=3)
MAX_OWN_EXPORTS_PER_WINDOW = 5
_RELEASE_ACTION = "full copy released"
_BINARY_FIELDS = ("id_digest", "request_digest", "timings", "secret_digest")
# With a stolen link, timings would allow a replay, and scores a hill-climbing attack.
_RESTRICTED_FIELDS = ("keys_ms", "keys", "score", "judged_score", "x", "y")
_OWN_EXPORT_LABEL = "own data"

_README = """\
data.json holds what keyatlas stores about one person. Times are key presses and releases in
milliseconds; which keys they were is not stored. A score is a risk from 0 to 100. The logins are
all the attempts that claimed this name, so some may have been typed by others. The timings of
a person's own password are never exported, as they reveal its length and hint at its keys.
"""
_README_TIMINGS = """
A CSV file repeats the enrolment in a form that `keyatlas import` reads. Keep these files safe:
whoever has the timings can imitate this person's typing.
"""
_README_MENTIONS = """
mentions.json lists texts in other records that contain this person's name as a word. Some may be
about other people, so staff should read it before handing it over.
"""
_README_NO_TIMINGS = """
This copy leaves out timings and scores, because whoever stole your link could use them to pass as
you. For those, ask an administrator to release your full copy, and download it again.
"""
_README_NO_NOTES = """
Notes and reviews by security staff are not in it. Staff can export those for you.
"""


@dataclass(frozen=True)
class _PersonalData:
    user: dict[str, Any]
    enrolment: list[Attempt]
    logins: list[LoginView]
    profile_log: list[ProfileLogEntry]
    history: list[TrailEntry]


@operation(STAFF)
def export_personal_data(context: PrivacyContext, actor: Actor, name: str) -> bytes:
    """Return a zip file of everything stored about `name`, including notes and reviews."""
    config = context.config
    user = config.get_user(name)
    _record_export(context, actor, user, "personal data")
    with context.database.read() as cursor:
        personal_data = _load_personal_data(cursor, config, user)
        data = {
            **_serialise_personal_data(personal_data),
            "reviews": export_user_reviews(cursor, config, user.id),
        }
        mentions = MentionSearch(cursor, config, user.id).mentions
    # `about` is omitted, because it is another user's personal data.
    mention_rows = [
        {"id": each.id, "location": each.location, "text": each.text} for each in mentions
    ]
    files = dict(_iter_enrolment_files(personal_data))
    files["mentions.json"] = json.dumps(mention_rows, ensure_ascii=False, indent=2)
    return _build_archive(_README + _README_TIMINGS + _README_MENTIONS, data, files)


@operation(ADMINS)
def release_personal_data(context: PrivacyContext, actor: Actor, name: str) -> datetime:
    """Let the user's link export timings and scores, and return when that permission expires.

    An administrator calls this after verifying the user's identity.
    """
    with context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
        unit_of_work.add_audit_event(
            AuditKind.USER, context.config.get_user(name).id, action=_RELEASE_ACTION
        )
    return unit_of_work.now + RELEASE_DURATION


@operation(ENROLLEES)
def export_own_data(context: PrivacyContext, actor: Actor) -> bytes:
    """Return a zip file for the holder of an invitation link, who may be an impostor.

    It omits `_RESTRICTED_FIELDS` unless `release_personal_data` was called within
    `RELEASE_DURATION`.
    """
    config = context.config
    user = get_enrollee(config, actor)
    context.own_export_limiter.consume(
        {f"export {user.id}": MAX_OWN_EXPORTS_PER_WINDOW}, "downloads"
    )
    with context.database.read() as cursor:
        personal_data = _load_personal_data(cursor, config, user)
    release_times = [
        entry.at
        for entry in personal_data.history
        if (entry.details or {}).get("action") == _RELEASE_ACTION
        and get_utc_now() - entry.at < RELEASE_DURATION
    ]
    _record_export(context, actor, user, _OWN_EXPORT_LABEL + " with timings" * bool(release_times))
    if user.has_opted_out:
        personal_data = _select_since_withdrawal(personal_data)
    personal_data = replace(
        personal_data,
        # A hold may be part of an investigation that its subject must not learn of.
        user={name: value for name, value in personal_data.user.items() if name != "legal_hold"},
        history=[entry for entry in personal_data.history if _is_own_history(entry)],
    )
    data = _serialise_personal_data(personal_data)
    for attempt in (*data["enrolment"], *data["logins"]):
        # Logins after the release would give an impostor the scores of their own attempts.
        if not release_times or attempt["received_at"] > release_times[-1]:
            for field in _RESTRICTED_FIELDS:
                attempt.pop(field, None)
    if not release_times:
        return _build_archive(_README + _README_NO_TIMINGS + _README_NO_NOTES, data, {})
    return _build_archive(
        _README + _README_TIMINGS + _README_NO_NOTES,
        data,
        dict(_iter_enrolment_files(personal_data)),
    )


def _is_own_history(entry: TrailEntry) -> bool:
    """Return whether the user may see `entry`. A staff export would reveal an investigation."""
    if entry.kind == AuditKind.EXPORT:
        return str((entry.details or {}).get("what")).startswith(_OWN_EXPORT_LABEL)
    return entry.kind in (AuditKind.CONSENT, AuditKind.ENROLMENT)


def _select_since_withdrawal(personal_data: _PersonalData) -> _PersonalData:
    """Return the data that would remain without a legal hold, delay or retained case."""
    withdrawn_at = max(
        entry.at for entry in personal_data.history if entry.kind == AuditKind.CONSENT
    )
    return _PersonalData(
        user={**personal_data.user, "created_at": withdrawn_at},
        enrolment=[],
        logins=[login for login in personal_data.logins if login.received_at >= withdrawn_at],
        profile_log=[],
        history=[entry for entry in personal_data.history if entry.at >= withdrawn_at],
    )


def _record_export(context: PrivacyContext, actor: Actor, user: User, export_label: str) -> None:
    with context.begin_unit_of_work(actor, alters_config=False) as unit_of_work:
        unit_of_work.add_audit_event(AuditKind.EXPORT, user.id, what=export_label)


def _load_personal_data(cursor: Cursor, config: ConfigSnapshot, user: User) -> _PersonalData:
    names = {"name": config.names[user.id], "aliases": config.aliases.get(user.id, ())}
    records = chain.list_records_by_subject(cursor, user.id)
    entry = find_user_entry(cursor, user.id)
    return _PersonalData(
        user={**names, **vars(user), **({"directory": vars(entry)} if entry else {})},
        enrolment=[
            a for a in attempts.list_user_attempts(cursor, user.id) if a.purpose != Purpose.LOGIN
        ],
        logins=[
            LoginView.from_login(login, config)
            for login in attempts.list_user_logins(cursor, user.id)
        ],
        profile_log=profile_log.list_user_entries(cursor, user.id),
        history=[
            TrailEntry.from_record(record, config)
            for record in records
            if record.kind not in (AuditKind.DECISION, AuditKind.SEAL)
        ],
    )


def _serialise_personal_data(personal_data: _PersonalData) -> dict[str, Any]:
    """Return the content of data.json, without digests and without the names of staff."""
    return {
        "user": personal_data.user,
        "enrolment": [_serialise_attempt(each) for each in personal_data.enrolment],
        "logins": [dict(vars(login)) for login in personal_data.logins],
        "profile_log": [vars(entry) for entry in personal_data.profile_log],
        "history": [
            {"at": e.at, "kind": e.kind, "details": e.details} for e in personal_data.history
        ],
    }


def _serialise_attempt(attempt: Attempt) -> dict[str, Any]:
    fields = {name: each for name, each in vars(attempt).items() if name not in _BINARY_FIELDS}
    return fields | {"keys_ms": attempt.keys_ms.tolist()}


def _iter_enrolment_files(personal_data: _PersonalData) -> Iterator[tuple[str, str]]:
    """Yield a file name and CSV text for each password version, without retracted attempts."""
    latest_actions = {entry.attempt_seq: entry.action for entry in personal_data.profile_log}
    enrolled_attempts = [
        attempt
        for attempt in personal_data.enrolment
        if latest_actions.get(attempt.seq) == ProfileAction.ENROL
    ]
    for version in {attempt.password_version for attempt in enrolled_attempts}:
        version_attempts = [
            attempt for attempt in enrolled_attempts if attempt.password_version == version
        ]
        yield (
            f"enrolment-password-{version}.csv",
            _format_enrolment_csv(personal_data.user["name"], version_attempts),
        )


def _format_enrolment_csv(name: str, version_attempts: Sequence[Attempt]) -> str:
    keys = range(1, len(version_attempts[0].keys_ms) + 1)
    timing_columns = [f"{edge}_{key}_ms" for key in keys for edge in ("press", "release")]
    rows = ([name, each.sitting, *each.keys_ms.ravel().tolist()] for each in version_attempts)
    return to_csv(["user", "sitting", *timing_columns], rows)


def _build_archive(readme: str, data: Mapping[str, Any], files: Mapping[str, str]) -> bytes:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        archive.writestr("README.txt", readme)
        archive.writestr("data.json", json.dumps(data, default=str, ensure_ascii=False))
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()
