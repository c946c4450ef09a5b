"""Measures the whole own-password flow on WebGREYC (Giot, El-Abed and Rosenberger, IIHMSP 2012).

python -m benchmarks.own_passwords FILE

Each password's genuine attempts are sent in the order typed, as one login each, an hour apart. A
login that is not accepted steps up and is confirmed. The password's impostor attempts are spread
evenly among the genuine logins after enrolment, from another device, and are never confirmed.
"""

import csv
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer

from keyatlas.application import Application, open_application
from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import ConflictError
from keyatlas.core.permissions import Actor, Role
from keyatlas.features.privacy.service.consent import record_login_consent
from keyatlas.features.review.service.confirmations import confirm_attempt
from keyatlas.features.verification.batch import LoginRequest, verify_batch
from keyatlas.features.verification.schemas import LoginSubmission
from model.enrolment import MIN_SCORED_ATTEMPTS
from model.verdict import Verdict
from store.attempts import Login

SITE = Actor("site", Role.APPLICATION)
LOGIN_INTERVAL = timedelta(hours=1)
GENUINE, IMPOSTOR = "genuine", "impostor"

type Keys = list[tuple[float, float]]
type AttemptsByKind = dict[str, list[Keys]]
# Counts by kind of typist and verdict.
type VerdictCounts = Counter[tuple[str, str]]


def load_attempts(file: Path) -> dict[str, AttemptsByKind]:
    """Return each password's genuine and impostor attempts, in file order."""
    attempts: dict[str, AttemptsByKind] = defaultdict(lambda: {GENUINE: [], IMPOSTOR: []})
    with file.open(newline="", encoding="utf-8") as lines:
        for row in csv.DictReader(lines):
            presses, releases = (
                map(float, row[name].split()) for name in ("press_ms", "release_ms")
            )
            attempts[row["password_id"]][row["kind"]].append(
                list(zip(presses, releases, strict=True))
            )
    return attempts


def iter_logins(attempts: AttemptsByKind) -> Iterator[tuple[str, Keys]]:
    """Yield the kind and keys of each login: the enrolment, then both kinds evenly interleaved."""
    yield from ((GENUINE, keys) for keys in attempts[GENUINE][:MIN_SCORED_ATTEMPTS])
    rest = {GENUINE: attempts[GENUINE][MIN_SCORED_ATTEMPTS:], IMPOSTOR: attempts[IMPOSTOR]}
    schedule = sorted(
        ((index + 0.5) / len(rows), kind, keys)
        for kind, rows in rest.items()
        for index, keys in enumerate(rows)
    )
    yield from ((kind, keys) for _, kind, keys in schedule)


def run_flow(context: Application, name: str, attempts: AttemptsByKind) -> VerdictCounts:
    """Send one password's logins as the user `name`, and return the verdict counts."""
    record_login_consent(context, SITE, name, given=True)
    counts: VerdictCounts = Counter()
    start = datetime.now(UTC)
    for index, (kind, keys) in zip(count(), iter_logins(attempts)):
        submission = LoginSubmission(
            id=f"{name}-{index}", user=name, keys=keys, device=kind, credential_id="password"
        )
        now = start + index * LOGIN_INTERVAL
        with patch("keyatlas.core.unit_of_work.get_utc_now", return_value=now):
            [login] = verify_batch(context, [LoginRequest(SITE, submission)])
            assert isinstance(login, Login)
            counts[kind, login.decision.verdict] += 1
            if kind == GENUINE and login.decision.verdict != Verdict.ACCEPTED:
                with suppress(ConflictError):  # mistaken for a replay or a script
                    confirm_attempt(context, SITE, submission.id)
    return counts


def compute_share(counts: VerdictCounts, kind: str, verdict: Verdict) -> float:
    """Return the share of `verdict` among all logins of `kind`, including those that enrol."""
    return counts[kind, verdict] / sum(counts[kind, each] for each in Verdict)


def main(file: Path) -> None:
    counts_by_password = []
    for name, attempts in load_attempts(file).items():
        with (
            tempfile.TemporaryDirectory() as directory,
            open_application(DataDirectory(Path(directory, "home"))) as context,
        ):
            counts_by_password.append(run_flow(context, name, attempts))
    total: VerdictCounts = sum(counts_by_password, Counter())
    print(f"{len(counts_by_password)} passwords")
    for kind in (GENUINE, IMPOSTOR):
        print(f"{kind}: {sum(total[kind, each] for each in Verdict):,} logins")
        for verdict in Verdict:
            shares = [compute_share(each, kind, verdict) for each in counts_by_password]
            print(
                f"  {verdict:10}{compute_share(total, kind, verdict):7.1%}   by password: "
                f"median {np.median(shares):.1%}, {min(shares):.1%} to {max(shares):.1%}"
            )


if __name__ == "__main__":
    typer.run(main)
