"""Feed destinations and their delivery state, and the rows from which events are built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from store.audit.chain import AuditKind, AuditRecord
from store.database import Cursor
from store.rows import Row, fetch_scalar, select, select_one


@dataclass(frozen=True)
class Destination(Row):
    """A feed. `position` is the cursor of the last delivered event; `paused` is the reason."""

    TABLE = "destinations"
    id: str
    kind: str
    address: str
    secret: str | None
    topics: list[str]
    use_proxy: bool
    created_at: datetime
    position: str
    paused: str | None = None
    delivered: int = 0
    delivered_at: datetime | None = None
    failures: int = 0
    failures_in_a_row: int = 0
    failed_at: datetime | None = None
    last_error: str | None = None
    retry_at: datetime | None = None
    label: str | None = None
    ca_pem: str | None = None
    min_severity: int | None = None
    headers_json: str | None = None


@dataclass(frozen=True)
class AuditCheckpoint(Row):
    """The head of the audit chain at one time, for the `heads` topic."""

    TABLE = "noted_heads"
    seq: int
    noted_at: datetime
    cause: str
    head: str


@dataclass(frozen=True)
class FeedEpoch(Row):
    """The period since creation or a restore, with each topic's last `seq` before it began.

    For an epoch from format 1, `audit_seq` is the end of the audit trail at the migration.
    """

    TABLE = "feed_eras"
    seq: int
    id: str
    login_seq: int
    change_seq: int
    head_seq: int
    audit_seq: int


@dataclass(frozen=True)
class AuditFilter:
    """Selects the records of `kinds`. `overrides` includes or excludes one action of a kind."""

    kinds: Sequence[AuditKind]
    overrides: Mapping[tuple[AuditKind, str], bool]


@dataclass(frozen=True)
class PublishedLogin:
    """The fields of a login that a feed may publish: no timings and no map coordinates."""

    seq: int
    user_id: str | None
    at: datetime
    verdict: str
    reasons: list[str]
    risk: float | None
    id: str | None
    session: str | None
    source: str | None
    device: str | None
    application: str | None


def find_first_incident_change(cursor: Cursor, incident_seq: int) -> int | None:
    """Return the seq of the first change by which a case joined the incident, or None."""
    query = "SELECT min(seq) FROM case_changes WHERE incident_seq = ? AND kind = 'joined_incident'"
    [(seq,)] = cursor.execute(query, [incident_seq]).fetchall()
    return None if seq is None else int(seq)


def list_destinations(cursor: Cursor) -> list[Destination]:
    """Return every destination, oldest first."""
    return select(cursor, Destination, "ORDER BY created_at")


def find_destination(cursor: Cursor, destination_id: str) -> Destination | None:
    """Return the destination with `destination_id`, or None."""
    return select_one(cursor, Destination, "WHERE id = ?", [destination_id])


def delete_destination(cursor: Cursor, destination_id: str) -> None:
    """Delete the destination with `destination_id`, if it exists."""
    cursor.execute("DELETE FROM destinations WHERE id = ?", [destination_id])


def list_epochs(cursor: Cursor) -> list[FeedEpoch]:
    """Return every epoch, oldest first."""
    return select(cursor, FeedEpoch, "ORDER BY seq")


def list_checkpoints_after(cursor: Cursor, seq: int, limit: int) -> list[AuditCheckpoint]:
    """Return the first `limit` checkpoints after `seq`."""
    return select(cursor, AuditCheckpoint, f"WHERE seq > ? ORDER BY seq LIMIT {limit:d}", [seq])


def delete_checkpoints_before(cursor: Cursor, before: datetime) -> None:
    """Delete old checkpoints, except the latest, from which the next is numbered."""
    cursor.execute(
        "DELETE FROM noted_heads WHERE noted_at < ? AND seq < (SELECT max(seq) FROM noted_heads)",
        [before],
    )


def list_published_logins_after(cursor: Cursor, seq: int, limit: int) -> list[PublishedLogin]:
    """Return the first `limit` logins after `seq`."""
    bounds = f"""
        SELECT min(seq), max(seq)
        FROM (SELECT seq FROM decisions WHERE seq > ? ORDER BY seq LIMIT {limit:d}) AS page
    """
    [(first, last)] = cursor.execute(bounds, [seq]).fetchall()
    if first is None:
        return []
    query = """
        SELECT seq, decisions.user_id, decided_at, verdict, reasons, judged_score,
            id, session, source, device, application
        FROM (SELECT * FROM decisions WHERE seq BETWEEN $1 AND $2) AS decisions
        LEFT JOIN (SELECT * FROM attempts WHERE seq BETWEEN $1 AND $2) AS attempts USING (seq)
        ORDER BY seq
    """
    return [PublishedLogin(*row) for row in cursor.execute(query, [first, last]).fetchall()]


def count_rows_after(cursor: Cursor, row_type: type[Row], seq: int) -> int:
    """Return the number of rows of `row_type` after `seq`."""
    return int(fetch_scalar(cursor, f"SELECT count(*) FROM {row_type.TABLE} WHERE seq > ?", [seq]))


def list_audit_records_after(
    cursor: Cursor, seq: int, audit_filter: AuditFilter, limit: int
) -> list[AuditRecord]:
    """Return the first `limit` matching records after `seq`, except those erased or expired."""
    clause, parameters = _build_audit_clause(seq, audit_filter)
    return select(cursor, AuditRecord, f"{clause} ORDER BY seq LIMIT {limit:d}", parameters)


def count_audit_records_after(cursor: Cursor, seq: int, audit_filter: AuditFilter) -> int:
    """Return the number of records that `list_audit_records_after` would return with no limit."""
    clause, parameters = _build_audit_clause(seq, audit_filter)
    return int(fetch_scalar(cursor, f"SELECT count(*) FROM audit {clause}", parameters))


def _build_audit_clause(seq: int, audit_filter: AuditFilter) -> tuple[str, list[object]]:
    kinds = [kind.value for kind in audit_filter.kinds]
    included: list[str] = []
    excluded: list[str] = []
    candidate_kinds = set(kinds)
    for (kind, action), is_included in audit_filter.overrides.items():
        (included if is_included else excluded).append(f"{kind}:{action}")
        if is_included:
            candidate_kinds.add(kind.value)
    # PostgreSQL refuses to parse JSON that contains an escaped NUL.
    key = r"(kind || ':' || coalesce(replace(content, '\u0000', '\u0020')::JSON ->> 'action', ''))"
    # The test of `kind` alone spares parsing the content of every decision.
    clause = f"""
        WHERE seq > ? AND kind IN ? AND content IS NOT NULL
        AND ({key} IN ? OR (kind IN ? AND {key} NOT IN ?))
    """
    return clause, [seq, sorted(candidate_kinds), included, kinds, excluded]
