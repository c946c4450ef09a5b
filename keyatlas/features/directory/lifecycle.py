"""Applies a directory's view of a user: joining, renaming, leaving and returning."""

import json
from collections.abc import Mapping
from dataclasses import replace

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.context import AppContext
from keyatlas.core.errors import ConflictError
from keyatlas.core.identifiers import generate_id
from keyatlas.core.names import MAX_NAME_LENGTH, normalise_name, validate_name
from keyatlas.core.unit_of_work import UnitOfWork
from keyatlas.features.enrolment.service.device_tokens import revoke_device_tokens
from store import identities, tokens
from store.audit.chain import AuditKind
from store.directory_entries import DirectoryEntry
from store.identities import Consent, Name, NameKind, User
from store.rows import insert, update, upsert
from store.tokens import TokenKind


def get_entry(
    config: ConfigSnapshot, entries: Mapping[str, DirectoryEntry], user_id: str
) -> DirectoryEntry:
    """Return the user's entry, or a blank one if no directory has described them yet."""
    return entries.get(user_id) or DirectoryEntry(
        user_id, user_id, config.users[user_id].created_at
    )


def get_email_address(entry: DirectoryEntry) -> str | None:
    """Return the entry's primary e-mail address, or else its first."""
    emails = [email for email in json.loads(entry.emails_json or "[]") if email.get("value")]
    emails.sort(key=lambda email: not email.get("primary"))
    return emails[0]["value"] if emails else None


def format_leaver_name(name: str, entry: DirectoryEntry) -> str:
    """Return the name under which a leaver's records stay when a new person is given `name`."""
    suffix = f" (left, {entry.id[:6]})"
    return name[: MAX_NAME_LENGTH - len(suffix)] + suffix


class DirectoryWriter:
    """Changes users within one unit of work, and tracks the names that it has assigned."""

    def __init__(self, context: AppContext, unit_of_work: UnitOfWork) -> None:
        self._context = context
        self._unit_of_work = unit_of_work
        self._users = dict(context.config.users)
        self._user_ids_by_name = dict(context.config.user_ids_by_name)

    def create_users(self, names: list[str]) -> list[DirectoryEntry]:
        """Create users who have yet to consent, and return their entries, not yet saved."""
        now = self._unit_of_work.now
        users = [User(generate_id(), now, Consent.PENDING) for _ in names]
        self._insert_names({user.id: name for user, name in zip(users, names, strict=True)})
        insert(self._unit_of_work.cursor, users)
        for user in users:
            self._users[user.id] = user
            self._unit_of_work.add_audit_event(AuditKind.USER, user.id, action="joined")
        return [DirectoryEntry(user.id, user.id, now) for user in users]

    def rename_users(self, names_by_user_id: Mapping[str, str]) -> None:
        """Give users new names. Their ids, and so their profiles, stay. Names may be swapped."""
        cursor = self._unit_of_work.cursor
        for user_id, name in names_by_user_id.items():
            identities.delete_user_name(cursor, user_id)
            del self._user_ids_by_name[normalise_name(self._context.config.names[user_id])]
            if self._user_ids_by_name.get(match_key := normalise_name(name)) == user_id:
                identities.delete_alias(cursor, user_id, match_key)
                del self._user_ids_by_name[match_key]
            self._unit_of_work.add_audit_event(AuditKind.USER, user_id, action="renamed")
        self._insert_names(names_by_user_id)

    def save_entry(self, entry: DirectoryEntry) -> DirectoryEntry:
        """Store and return `entry`, suspending a user who has left and resuming one who is back."""
        unit_of_work, user = self._unit_of_work, self._users[entry.user_id]
        has_left = entry.is_deleted or entry.is_active is False
        if has_left != bool(entry.left_at):
            entry = replace(entry, left_at=unit_of_work.now if has_left else None)
            update(unit_of_work.cursor, replace(user, suspended=has_left))
            action = "left and suspended" if has_left else "returned and resumed"
            unit_of_work.add_audit_event(AuditKind.USER, user.id, action=action)
            if has_left:
                revoke_device_tokens(self._context, unit_of_work, user.id)
                tokens.delete_owner_tokens(unit_of_work.cursor, user.id, TokenKind.INVITATION)
        entry = replace(entry, modified_at=unit_of_work.now)
        upsert(unit_of_work.cursor, entry)
        return entry

    def _insert_names(self, names_by_user_id: Mapping[str, str]) -> None:
        rows = []
        for user_id, given_name in names_by_user_id.items():
            name = validate_name(given_name)
            if (match_key := normalise_name(name)) in self._user_ids_by_name:
                raise ConflictError(f"{name!r} is another user's name or alias. Nothing changed.")
            self._user_ids_by_name[match_key] = user_id
            rows.append(Name(NameKind.USER, match_key, name, user_id))
        insert(self._unit_of_work.cursor, rows)
