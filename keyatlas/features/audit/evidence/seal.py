"""A report's last line: the audit record of its export, which holds the digests of its files.

The record's link is a head of the audit trail. Whoever has that head from elsewhere can check the
files against it, with nothing but SHA-256.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from keyatlas.core.errors import InvalidInputError
from store.audit import chain
from store.audit.chain import AuditRecord, ChainHead

REPORT_NAME, CSV_NAME, PARQUET_NAME = "evidence.html", "evidence.csv", "evidence.parquet"
_SEAL = re.compile(rb'<script type="application/json" id="seal">([^<]*)</script>.*\n')


@dataclass(frozen=True)
class Seal:
    """`heading` is the record's number, time, kind, actor and subject. Bytes are in hex."""

    previous: str
    heading: tuple[int, str, str, str, str | None]
    salt: str
    content: str

    @classmethod
    def from_record(cls, record: AuditRecord, previous: ChainHead) -> Seal:
        at = record.recorded_at.astimezone(UTC).isoformat()
        heading = (record.seq, at, record.kind, record.actor_id, record.subject_id)
        return cls(previous.link.hex(), heading, (record.salt or b"").hex(), record.content or "")

    @property
    def head(self) -> ChainHead:
        seq, at, kind, actor_id, subject_id = self.heading
        digest = chain.compute_content_digest(bytes.fromhex(self.salt), self.content)
        previous, recorded_at = bytes.fromhex(self.previous), datetime.fromisoformat(at)
        link = chain.compute_link(previous, seq, recorded_at, kind, actor_id, subject_id, digest)
        return ChainHead(int(seq), link)

    @property
    def digests(self) -> dict[str, str]:
        return dict(json.loads(self.content)["sha256"])

    @property
    def line(self) -> bytes:
        return (
            f'<script type="application/json" id="seal">{json.dumps(asdict(self))}</script>'
            f'<p class="seal">Sealed under head <b>{self.head}</b></p>\n'
        ).encode()


def compute_file_digests(files: Mapping[str, bytes]) -> dict[str, str]:
    """Return each file's SHA-256 in hex, by name."""
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def verify_seal(report: bytes, tables: Mapping[str, bytes], head: str | None = None) -> Seal:
    """Return the seal of `report`, after checking it and every table that it seals.

    `tables` maps names to contents. Raises `InvalidInputError` for a changed or missing file.
    """
    split = report.rfind(b"\n", 0, -1) + 1
    body, line = report[:split], report[split:]
    match = _SEAL.fullmatch(line)
    if match is None:
        raise InvalidInputError(
            "The report does not end in a seal: it is cut short, changed, or not ours."
        )
    try:
        seal = Seal(**json.loads(match[1]))
        is_valid = seal.line == line and REPORT_NAME in seal.digests
    except ValueError, TypeError, KeyError, OverflowError:
        is_valid = False
    if not is_valid:
        raise InvalidInputError("The report's seal was changed.")
    if hashlib.sha256(body).hexdigest() != seal.digests[REPORT_NAME]:
        raise InvalidInputError("The report was changed after it was exported.")
    digests = compute_file_digests(tables)
    problems = [
        f"{name} was changed, or was not exported with this report."
        for name, digest in digests.items()
        if digest not in seal.digests.values()
    ]
    problems += [
        f"The sealed file {name} could not be checked: no file given or found matches it."
        for name, digest in seal.digests.items()
        if name != REPORT_NAME and digest not in digests.values()
    ]
    if problems:
        raise InvalidInputError(" ".join(problems))
    if head is not None and head.strip().lower() != str(seal.head):
        raise InvalidInputError(f"The report is sealed under head {seal.head}, not the one given.")
    return seal
