"""Settings, and the numbered versions of the password and the thresholds."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from store.database import Cursor
from store.rows import Row, select, select_one


@dataclass(frozen=True)
class Password(Row):
    """One version of the fixed password. `text` is None if only an imported file defined it."""

    TABLE = "passwords"
    version: int
    text: str | None
    closing_return: bool
    key_count: int
    created_at: datetime


@dataclass(frozen=True)
class ThresholdsVersion(Row):
    """The risk thresholds for one target FMR, in force from `created_at`."""

    TABLE = "thresholds"
    version: int
    false_match_rate: float
    accept: float
    flag: float
    learn: float
    created_at: datetime


def find_current_password(cursor: Cursor) -> Password | None:
    """Return the latest password version, or None."""
    return select_one(cursor, Password, "ORDER BY version DESC")


def get_passwords_by_version(cursor: Cursor) -> dict[int, Password]:
    """Return every password version, oldest first."""
    return {row.version: row for row in select(cursor, Password, "ORDER BY version")}


def set_password_text(cursor: Cursor, version: int, text: str, closing_return: bool) -> None:
    """Set the text of a password whose key count came from an imported file."""
    cursor.execute(
        "UPDATE passwords SET text = ?, closing_return = ? WHERE version = ?",
        [text, closing_return, version],
    )


def get_thresholds_by_version(cursor: Cursor) -> dict[int, ThresholdsVersion]:
    """Return every version of the thresholds, oldest first."""
    return {row.version: row for row in select(cursor, ThresholdsVersion, "ORDER BY version")}


def read_settings(cursor: Cursor) -> dict[str, Any]:
    """Return the stored settings by name. Unchanged defaults are not stored."""
    stored = cursor.execute("SELECT name, value_json FROM settings").fetchall()
    return {name: json.loads(value) for name, value in stored}


def write_setting(cursor: Cursor, name: str, value: Any) -> None:
    """Insert or replace the setting `name`, encoded as JSON."""
    statement = """
        INSERT INTO settings VALUES (?, ?)
        ON CONFLICT (name) DO UPDATE SET value_json = excluded.value_json
    """
    cursor.execute(statement, [name, json.dumps(value)])
