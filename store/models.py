"""The metadata of trained models. Their weights are files beside the database."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from store.database import Cursor
from store.rows import Row, select


class ModelState(StrEnum):
    CURRENT = "current"
    # Kept so that its decisions can be re-derived, and to roll back to.
    FORMER = "former"
    REFUSED = "refused"
    DELETED = "deleted"


@dataclass(frozen=True)
class ModelVersion(Row):
    """One trained model. `trained_on` holds the ids of the users in its training set."""

    TABLE = "models"
    id: str
    number: int
    state: str
    password_version: int
    created_at: datetime
    trained_on: list[str]
    attempt_count: int
    files_digest: str
    note: str

    @property
    def is_on_disk(self) -> bool:
        return self.state in (ModelState.CURRENT, ModelState.FORMER)


def list_model_versions(cursor: Cursor) -> list[ModelVersion]:
    """Return every model, oldest first."""
    return select(cursor, ModelVersion, "ORDER BY number")


def retire_current_model(cursor: Cursor) -> None:
    """Change the state of the current model, if any, to `former`."""
    cursor.execute("UPDATE models SET state = 'former' WHERE state = 'current'")


def get_referenced_model_ids(cursor: Cursor) -> set[str]:
    """Return the ids of the models that stored decisions used."""
    query = "SELECT DISTINCT model_id FROM decisions WHERE model_id IS NOT NULL"
    return {model_id for (model_id,) in cursor.execute(query).fetchall()}
