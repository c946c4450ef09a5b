"""Loads stored enrolment and login attempts, and encodes them with the current model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.errors import ConflictError
from keyatlas.features.review import schemas
from keyatlas.features.verification.state_cache import NO_MODEL_MESSAGE
from keyatlas.features.verification.user_state import append_imputed_return
from model.bundle import FeatureBatch, Model
from model.enrolment import group_rows_by_label
from model.features import compute_durations
from model.verdict import Verdict
from store import samples
from store.database import Cursor
from store.identities import Consent
from store.samples import AttemptBatch

ENROLMENT_KIND = "enrolment"
MISSING_ATTEMPTS_MESSAGE = "Some of these attempts have expired or been erased. Reload the page."
RECENT_ENROLMENT_COUNT = 10


@dataclass(frozen=True)
class ExploredAttempt:
    """One attempt. `kind` is a verdict or "enrolment", and `review` is its case's state, if any."""

    seq: int
    user: str
    kind: str
    score: float | None
    case: int | None
    review: str | None
    received_at: datetime
    sitting: int | None
    # Hold, gap, hold and so on. Without a closing Return the last two are None.
    timings_ms: list[float | None]


def is_user_visible(config: ConfigSnapshot, user_id: str | None) -> bool:
    """Return whether the user exists and has consented.

    A suspended user is visible, because suspension is often the first step of an investigation.
    """
    user = config.users.get(user_id or "")
    return user is not None and user.consent in (Consent.GIVEN, Consent.IMPORTED)


def require_user_id(config: ConfigSnapshot, name: str) -> str:
    """Return the id of the user `name`. Raise `ConflictError` if the user is not visible."""
    user_id = config.get_user(name).id
    if not is_user_visible(config, user_id):
        raise ConflictError(f"{name!r} is not monitored, so cannot be explored.")
    return user_id


def load_visible_attempts(
    cursor: Cursor, config: ConfigSnapshot, seqs: Sequence[int]
) -> AttemptBatch:
    """Return the attempts among `seqs` that still exist and belong to visible users."""
    if config.password is None:
        raise ConflictError(NO_MODEL_MESSAGE)
    batch = samples.load_attempt_batch(
        cursor, seqs, config.password.version, config.password.key_count
    )
    is_visible = [is_user_visible(config, user_id) for user_id in batch.user_id.tolist()]
    return batch.take(np.flatnonzero(is_visible))


def require_visible_attempts(
    cursor: Cursor, config: ConfigSnapshot, seqs: Sequence[int]
) -> AttemptBatch:
    """Return all the attempts in `seqs`. Raise `ConflictError` if any is missing or not visible."""
    batch = load_visible_attempts(cursor, config, seqs)
    if len(batch) < len(set(seqs)):
        raise ConflictError(MISSING_ATTEMPTS_MESSAGE)
    return batch


def find_doubtful_rows(cursor: Cursor, batch: AttemptBatch) -> NDArray[np.bool_]:
    """Return a mask of the logins that were not accepted, which may be an impostor's."""
    verdicts = samples.get_verdicts_by_seq(cursor, batch.seq[batch.is_login].tolist())
    doubtful_seqs = [seq for seq, (verdict, _) in verdicts.items() if verdict != Verdict.ACCEPTED]
    return np.isin(batch.seq, doubtful_seqs)


def load_latest_enrolment(
    cursor: Cursor, config: ConfigSnapshot, user_ids: Sequence[str]
) -> AttemptBatch:
    """Return the last `RECENT_ENROLMENT_COUNT` enrolment attempts of each user."""
    seqs_by_user = samples.get_enrolment_seqs(cursor, user_ids).values()
    return load_visible_attempts(
        cursor,
        config,
        [seq for user_seqs in seqs_by_user for seq in user_seqs[-RECENT_ENROLMENT_COUNT:]],
    )


def encode_attempts(
    cursor: Cursor, config: ConfigSnapshot, model: Model, batch: AttemptBatch
) -> FeatureBatch:
    """Return the features of `batch`, imputing a missing Return keystroke as verification does."""
    keys_ms = batch.keys_ms.copy()
    incomplete_rows = np.flatnonzero(np.isnan(keys_ms[:, -1, 0]))
    if len(incomplete_rows):
        enrolled = load_latest_enrolment(
            cursor, config, list(set(batch.user_id[incomplete_rows].tolist()))
        )
        enrolment_by_user = {
            user_id: enrolled.keys_ms[rows]
            for user_id, rows in group_rows_by_label(enrolled.user_id).items()
        }
        for row in incomplete_rows:
            pressed_ms = keys_ms[row, :-1]
            # If the user has no enrolment left, the previous key's timing is used.
            reference_keys_ms = enrolment_by_user.get(batch.user_id[row], pressed_ms[None])
            keys_ms[row] = append_imputed_return(pressed_ms, reference_keys_ms)
    return model.encode(keys_ms)


def build_attempt_views(
    cursor: Cursor, config: ConfigSnapshot, batch: AttemptBatch
) -> list[ExploredAttempt]:
    """Return each attempt of `batch` with its user's name, verdict and case."""
    login_seqs = batch.seq[batch.is_login].tolist()
    verdicts, cases = (
        samples.get_verdicts_by_seq(cursor, login_seqs),
        schemas.load_cases_by_attempt(cursor, config, login_seqs),
    )
    timings_ms = compute_durations(batch.keys_ms).round(1).tolist()
    return [
        ExploredAttempt(
            seq,
            config.names[batch.user_id[row]],
            *verdicts.get(seq, (ENROLMENT_KIND, None)),
            case=cases[seq].seq if seq in cases else None,
            review=cases[seq].state if seq in cases else None,
            received_at=datetime.fromtimestamp(batch.received_s[row], UTC),
            sitting=int(batch.sitting[row]) or None,
            timings_ms=[None if math.isnan(ms) else ms for ms in timings_ms[row]],
        )
        for row, seq in enumerate(batch.seq.tolist())
    ]
