"""What the organisation's directory says about each user, and the mail that was sent to them."""

from dataclasses import dataclass
from datetime import datetime

from store.database import Cursor
from store.rows import Row, select, select_one


@dataclass(frozen=True)
class DirectoryEntry(Row):
    """`id` is the SCIM id. It stays the same when a withdrawal gives the user a new `user_id`.

    `emails_json` is the SCIM `emails` array. `is_active` is None if the directory did not say.
    """

    TABLE = "directory_entries"
    id: str
    user_id: str
    modified_at: datetime
    external_id: str | None = None
    emails_json: str | None = None
    is_active: bool | None = True
    is_deleted: bool = False
    left_at: datetime | None = None
    mailed_at: datetime | None = None
    reminder_count: int = 0


def load_entries_by_user(cursor: Cursor) -> dict[str, DirectoryEntry]:
    """Return every entry, by user id."""
    return {entry.user_id: entry for entry in select(cursor, DirectoryEntry)}


def find_user_entry(cursor: Cursor, user_id: str) -> DirectoryEntry | None:
    """Return the entry of `user_id`, or None."""
    return select_one(cursor, DirectoryEntry, "WHERE user_id = ?", [user_id])


def find_entry(cursor: Cursor, entry_id: str) -> DirectoryEntry | None:
    """Return the entry with the SCIM id `entry_id`, or None."""
    return select_one(cursor, DirectoryEntry, "WHERE id = ?", [entry_id])


def delete_user_entry(cursor: Cursor, user_id: str) -> None:
    """Delete the entry of `user_id`, if any."""
    cursor.execute("DELETE FROM directory_entries WHERE user_id = ?", [user_id])
