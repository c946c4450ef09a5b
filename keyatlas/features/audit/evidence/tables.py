"""The evidence as a table with a row for each attempt, in a shape that `keyatlas score` reads."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq

from keyatlas.core.spreadsheet import to_csv
from keyatlas.features.audit.evidence.schemas import AttemptEvidence, EvidenceBundle
from keyatlas.features.review.schemas import format_attempt_path, format_rederivation_path

_TEXT, _INTEGER, _FLOAT, _TIME = pa.string(), pa.int64(), pa.float64(), pa.timestamp("us", "UTC")
COLUMNS = {
    "selection": _TEXT,
    "case": _INTEGER,
    "attempt": _INTEGER,
    "user": _TEXT,
    "received_at": _TIME,
    "verdict": _TEXT,
    "reasons": _TEXT,
    "score": _FLOAT,
    "judged_score": _FLOAT,
    "cause": _TEXT,
    "incident": _INTEGER,
    "review_state": _TEXT,
    "outcome": _TEXT,
    "reviewer": _TEXT,
    "raised_at": _TIME,
    "reviewed_at": _TIME,
    "seconds_to_review": _FLOAT,
    "assignee": _TEXT,
    "notes": _TEXT,
    "client_id": _TEXT,
    "login_session": _TEXT,
    "source": _TEXT,
    "device": _TEXT,
    "application": _TEXT,
    "model": _INTEGER,
    "accept_threshold": _FLOAT,
    "flag_threshold": _FLOAT,
    "profile_log_place": _INTEGER,
    "evidence_link": _TEXT,
    "rederivation_link": _TEXT,
}


def build_attempt_table(bundle: EvidenceBundle) -> pa.Table:
    """Return one row for each attempt of a case or the sample: `COLUMNS`, then times in ms."""
    rows = list(_iter_rows(bundle))
    timings = dict.fromkeys(name for row in rows for name in row if name not in COLUMNS)
    schema = pa.schema({**COLUMNS, **dict.fromkeys(timings, _FLOAT)})
    return pa.Table.from_pylist(rows, schema)


def encode_csv(table: pa.Table, zone: str) -> bytes:
    """Return `table` as UTF-8 CSV, with its times in `zone`."""
    rows = (list(row.values()) for row in table.to_pylist())
    return to_csv(table.column_names, rows, ZoneInfo(zone)).encode()


def encode_parquet(table: pa.Table, bundle: EvidenceBundle) -> bytes:
    """Return `table` as Parquet, with the report's summary under the metadata key `keyatlas`."""
    overview = bundle.overview
    summary = {
        "query": asdict(overview.query),
        "totals": asdict(overview.totals),
        "outages": [asdict(each) for each in overview.outages],
        "snoozes": [asdict(each) for each in overview.snoozes],
        "head": overview.head,
    }
    sink = pa.BufferOutputStream()
    metadata = {"keyatlas": json.dumps(summary, default=datetime.isoformat)}
    pq.write_table(table.replace_schema_metadata(metadata), sink)
    return bytes(sink.getvalue())


def _iter_rows(bundle: EvidenceBundle) -> Iterator[dict[str, Any]]:
    for case in bundle.overview.cases:
        for evidence in bundle.attempts[case.seq]:
            yield _build_row("case", evidence, bundle)
    for evidence in bundle.sample:
        yield _build_row("sample", evidence, bundle)


def _build_row(selection: str, evidence: AttemptEvidence, bundle: EvidenceBundle) -> dict[str, Any]:
    login, case = evidence.login, evidence.case
    row: dict[str, Any] = {
        "selection": selection,
        "attempt": login.seq,
        "user": login.user,
        "received_at": login.received_at,
        "verdict": login.verdict,
        "reasons": " ".join(login.reasons),
        "score": login.score,
        "judged_score": login.judged_score,
        "client_id": login.id,
        "login_session": login.session,
        "source": login.source,
        "device": login.device,
        "application": login.application,
        "model": evidence.model,
        "accept_threshold": evidence.accept_up_to,
        "flag_threshold": evidence.flag_above,
        "profile_log_place": evidence.profile_position,
        "evidence_link": bundle.site_url + format_attempt_path(login.seq),
        "rederivation_link": bundle.site_url + format_rederivation_path(login.seq),
    }
    if case:
        row |= {
            "case": case.seq,
            "cause": case.cause,
            "incident": case.incident_seq,
            "review_state": case.state,
            "outcome": case.outcome,
            "reviewer": case.reviewer,
            "raised_at": case.raised_at,
            "reviewed_at": case.reviewed_at,
            "seconds_to_review": case.time_to_review_s,
            "assignee": case.assignee,
            "notes": " | ".join(step.note for step in bundle.steps.get(case.seq, []) if step.note),
        }
    for key, (press_ms, release_ms) in enumerate(login.keys or [], start=1):
        row |= {f"press_{key}_ms": press_ms, f"release_{key}_ms": release_ms}
    return row
