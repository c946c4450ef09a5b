"""The configuration of optional external services, such as the identity provider and SMTP."""

from dataclasses import dataclass

from store.database import Cursor
from store.rows import Row, select_one, upsert


@dataclass(frozen=True)
class Integration(Row):
    """One service's configuration, including its secret."""

    TABLE = "integrations"
    id: str
    config_json: str


def find_integration(cursor: Cursor, name: str) -> str | None:
    """Return the JSON configuration of the service `name`, or None if it is not set up."""
    row = select_one(cursor, Integration, "WHERE id = ?", [name])
    return row.config_json if row else None


def save_integration(cursor: Cursor, name: str, config_json: str | None) -> None:
    """Store the configuration of the service `name`, or delete it for None."""
    if config_json is None:
        cursor.execute("DELETE FROM integrations WHERE id = ?", [name])
    else:
        upsert(cursor, Integration(name, config_json))
