"""Operations that make the users match a directory export, and that erase leavers."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from capture.files.directory_export import DirectoryRow
from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.context import AppContext
from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.names import normalise_name, validate_name
from keyatlas.core.permissions import ADMINS, Actor, operation
from keyatlas.features.directory.lifecycle import (
    DirectoryWriter,
    format_leaver_name,
    get_email_address,
    get_entry,
)
from keyatlas.features.privacy.context import PrivacyContext
from keyatlas.features.privacy.service.erasure import erase_user
from store import directory_entries
from store.directory_entries import DirectoryEntry

# More leavers than either limit need a confirmation. A single one never does.
MAX_UNCONFIRMED_LEAVERS = 20
MAX_UNCONFIRMED_LEAVER_FRACTION = 0.1


@dataclass(frozen=True)
class SyncSummary:
    """The names that a sync affects. `renamed` maps old names to new ones."""

    active_count: int
    joined: list[str]
    renamed: dict[str, str]
    left: list[str]
    returned: list[str]

    @property
    def needs_confirmation(self) -> bool:
        """Whether so many users would leave that the export may be incomplete."""
        limit = min(MAX_UNCONFIRMED_LEAVERS, MAX_UNCONFIRMED_LEAVER_FRACTION * self.active_count)
        return len(self.left) > max(1, limit)


@dataclass
class _SyncPlan:
    joiners: list[DirectoryRow] = field(default_factory=list)
    new_names: dict[str, str] = field(default_factory=dict)
    changed_entries: list[DirectoryEntry] = field(default_factory=list)


@operation(ADMINS)
def preview_sync(context: AppContext, actor: Actor, rows: Sequence[DirectoryRow]) -> SyncSummary:
    """Return what `sync_users` would change."""
    config = context.config
    with context.database.read() as cursor:
        entries = directory_entries.load_entries_by_user(cursor)
    return _summarise(config, entries, _plan_sync(config, entries, rows))


@operation(ADMINS)
def sync_users(
    context: AppContext, actor: Actor, rows: Sequence[DirectoryRow], *, max_leaver_count: int
) -> SyncSummary:
    """Make the users match `rows` in one transaction, and return what changed.

    Raise `ConflictError` if more than `max_leaver_count` users would leave.
    """
    with context.begin_unit_of_work(actor) as unit_of_work:
        config, writer = context.config, DirectoryWriter(context, unit_of_work)
        entries = directory_entries.load_entries_by_user(unit_of_work.cursor)
        plan = _plan_sync(config, entries, rows)
        summary = _summarise(config, entries, plan)
        if len(summary.left) > max_leaver_count:
            raise ConflictError(
                f"{len(summary.left):,} users would leave, not {max_leaver_count:,} as confirmed. "
                "Nothing changed. Run the sync again."
            )
        writer.rename_users(plan.new_names)
        new_entries = writer.create_users([row.name for row in plan.joiners])
        for entry in (
            *plan.changed_entries,
            *map(_with_row, new_entries, plan.joiners, strict=True),
        ):
            writer.save_entry(entry)
    return summary


@operation(ADMINS)
def erase_expired_leavers(context: PrivacyContext, actor: Actor, as_of: datetime) -> int:
    """Erase those who left a retention period before `as_of`, and return their number.

    A user on legal hold, or whom an administrator has resumed, is kept.
    """
    config = context.config
    cutoff = as_of - timedelta(days=config.settings.retention_days)
    with context.database.read() as cursor:
        entries = directory_entries.load_entries_by_user(cursor)
    expired_names = [
        config.names[user.id]
        for user in config.users.values()
        if (entry := entries.get(user.id)) and entry.left_at and entry.left_at < cutoff
        if user.suspended and not user.legal_hold
    ]
    for name in expired_names:
        erase_user(context, actor, name)
    return len(expired_names)


def _plan_sync(
    config: ConfigSnapshot, entries: Mapping[str, DirectoryEntry], rows: Sequence[DirectoryRow]
) -> _SyncPlan:
    _require_distinct_rows(rows)
    plan, matches = _SyncPlan(), _match_rows(config, entries, rows)
    matched_rows = {id(row) for row in matches.values()}
    plan.joiners = [row for row in rows if row.is_active and id(row) not in matched_rows]
    taken_names = {normalise_name(row.name) for row in (*plan.joiners, *matches.values())}
    for user_id in config.users:
        entry, name = get_entry(config, entries, user_id), config.names[user_id]
        if row := matches.get(user_id):
            updated = _with_row(entry, row)
            # A user whom the export names by an alias keeps their name.
            aliases = map(normalise_name, config.aliases.get(user_id, ()))
            if row.name != name and normalise_name(row.name) not in aliases:
                plan.new_names[user_id] = row.name
        else:
            updated = replace(entry, is_active=False)
            if normalise_name(name) in taken_names:
                plan.new_names[user_id] = format_leaver_name(name, entry)
        if updated != entry:
            plan.changed_entries.append(updated)
    return plan


def _match_rows(
    config: ConfigSnapshot, entries: Mapping[str, DirectoryEntry], rows: Sequence[DirectoryRow]
) -> dict[str, DirectoryRow]:
    """Return each user's row: by external id, or else by name unless their ids differ."""
    user_ids = {entry.external_id: entry.user_id for entry in entries.values() if entry.external_id}
    matches = {user_ids[row.external_id]: row for row in rows if row.external_id in user_ids}
    for row in rows:
        user = None if row.external_id in user_ids else config.find_user(row.name)
        if user is None or (row.external_id and get_entry(config, entries, user.id).external_id):
            continue
        if user.id in matches:
            raise InvalidInputError(
                f"{matches[user.id].name!r} and {row.name!r} are the same user. Nothing changed."
            )
        matches[user.id] = row
    return matches


def _require_distinct_rows(rows: Sequence[DirectoryRow]) -> None:
    if not rows:
        raise InvalidInputError("The export lists nobody. Nothing changed.")
    names = [normalise_name(validate_name(row.name)) for row in rows]
    external_ids = [row.external_id for row in rows if row.external_id]
    for label, values in (("name", names), ("id", external_ids)):
        if repeated := [value for value, count in Counter(values).items() if count > 1]:
            raise InvalidInputError(f"The export has the {label} {repeated[0]!r} twice.")


def _with_row(entry: DirectoryEntry, row: DirectoryRow) -> DirectoryEntry:
    if row.email and row.email != get_email_address(entry):
        entry = replace(entry, emails_json=json.dumps([{"value": row.email, "primary": True}]))
    return replace(
        entry,
        external_id=row.external_id or entry.external_id,
        is_active=row.is_active,
        is_deleted=entry.is_deleted and not row.is_active,
    )


def _summarise(
    config: ConfigSnapshot, entries: Mapping[str, DirectoryEntry], plan: _SyncPlan
) -> SyncSummary:
    names, changed = config.names, plan.changed_entries
    return SyncSummary(
        active_count=len(config.users) - sum(bool(entry.left_at) for entry in entries.values()),
        joined=[row.name for row in plan.joiners],
        renamed={names[user_id]: name for user_id, name in plan.new_names.items()},
        left=[names[each.user_id] for each in changed if not (each.is_active or each.left_at)],
        returned=[names[each.user_id] for each in changed if each.is_active and each.left_at],
    )
