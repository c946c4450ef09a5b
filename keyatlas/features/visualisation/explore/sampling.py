"""Stratified samples of attempts: around one attempt, around one user, or of all users."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from keyatlas.core.errors import ConflictError, NotFoundError
from keyatlas.core.formatting import format_count
from keyatlas.features.visualisation.context import VisualisationContext
from keyatlas.features.visualisation.explore.attempts import (
    encode_attempts,
    is_user_visible,
    load_latest_enrolment,
    load_visible_attempts,
)
from keyatlas.features.visualisation.explore.catalogue import MAX_PATH_LENGTH
from model.arrays import Floats
from model.verdict import Verdict
from store import samples
from store.database import Cursor
from store.review import case_states, cases
from store.review.case_states import CaseFilter

DOUBTFUL_VERDICTS = (Verdict.UNCERTAIN, Verdict.FLAGGED)
SCORED_VERDICTS = (Verdict.ACCEPTED, *DOUBTFUL_VERDICTS)
# Logins are searched for within this many seqs on either side.
SEQ_WINDOW = 100_000
MAX_DOUBTFUL_CANDIDATES = 1500
NEIGHBOUR_COUNT = 7
MAX_USER_COUNT = 60
RECENT_PATH_LENGTH = 20
MAX_PATH_CASES = 1000


@dataclass(frozen=True)
class SampleStratum:
    """One stratum of a sample, with the description that the page shows."""

    seqs: Sequence[int]
    description: str


@dataclass(frozen=True)
class LoginPath:
    """The logins that the risk map of `user` shows, oldest first."""

    user: str
    attempts: list[int]
    description: str


class AttemptSampler:
    """Draws samples of at most `catalogue.MAX_SAMPLE_SIZE` attempts, deterministically by seed."""

    def __init__(
        self, context: VisualisationContext, cursor: Cursor, seed: int, *, outlines_complete: bool
    ) -> None:
        self._outlines_complete = outlines_complete
        self._context, self._cursor = context, cursor
        self._model, self._config = context.get_state_cache().model, context.config
        self._rng = np.random.default_rng(seed)

    def sample_around_attempt(self, seq: int) -> list[SampleStratum]:
        """Return the attempt, its claimed user's attempts, and similar users and logins."""
        batch = load_visible_attempts(self._cursor, self._config, [seq])
        if not len(batch):
            raise self._build_unavailable_error(seq)
        [user_id], [embedding] = batch.user_id.tolist(), self._load_embeddings([seq])[1]
        name = self._config.names[user_id]
        doubtful = samples.find_nearest_login_seqs(
            self._cursor, DOUBTFUL_VERDICTS, MAX_DOUBTFUL_CANDIDATES, seq, SEQ_WINDOW
        )
        seqs, embeddings = self._load_embeddings([each for each in doubtful if each != seq])
        similar_seqs = [seqs[row] for row in np.argsort(-embeddings @ embedding)[:60]]
        user_seqs = self._find_logins(SCORED_VERDICTS, 80, seq, [user_id])
        user_seqs = [each for each in user_seqs if each != seq and each not in similar_seqs]
        return [
            SampleStratum([seq], "this attempt"),
            self._sample_enrolment([user_id], 200, name),
            SampleStratum(
                user_seqs, f"{format_count(len(user_seqs), 'login')} as {name} from around then"
            ),
            self._sample_neighbours(user_id, embedding, per_user=60, reference="it"),
            SampleStratum(
                similar_seqs,
                f"the {len(similar_seqs)} most like it of "
                f"{format_count(len(seqs), 'doubtful login')} "
                "on any account from around then",
            ),
        ]

    def sample_around_user(self, name: str) -> list[SampleStratum]:
        """Return the user's enrolment and logins, and the enrolment of the most similar users."""
        user_id = self._config.get_user(name).id
        enrolled = load_latest_enrolment(self._cursor, self._config, [user_id])
        if not len(enrolled):
            raise ConflictError(f"{name!r} has no enrolment to explore. The People page says why.")
        centre = self._model.encode(enrolled.keys_ms).embedding.mean(axis=0)
        return [
            self._sample_enrolment([user_id], 700, name),
            self._list_latest_logins(SCORED_VERDICTS, 200, f"logins as {name}", [user_id]),
            self._sample_neighbours(user_id, centre, per_user=40, reference=name),
        ]

    def sample_all_users(self) -> list[SampleStratum]:
        """Return the attempts of up to `MAX_USER_COUNT` users, and the latest doubtful logins."""
        visible_ids = [each for each in self._config.users if is_user_visible(self._config, each)]
        user_ids = [
            visible_ids[index] for index in self._rng.permutation(len(visible_ids))[:MAX_USER_COUNT]
        ]
        subject = (
            "everyone"
            if len(visible_ids) <= MAX_USER_COUNT
            else f"{MAX_USER_COUNT} of {len(visible_ids):,} people"
        )
        return [
            self._sample_enrolment(user_ids, min(100, 900 // max(1, len(user_ids))), subject),
            self._list_latest_logins(
                [Verdict.ACCEPTED], 150, "accepted logins of theirs", user_ids
            ),
            self._list_latest_logins(DOUBTFUL_VERDICTS, 100, "doubtful logins", None),
        ]

    def find_path(self, user_id: str, seq: int | None) -> LoginPath:
        """Return the user's attempts in the incident or case of attempt `seq`.

        Without a case, return their logins nearest to `seq`, or their latest if it is None.
        """
        case_seq = cases.get_case_seqs_by_attempt(self._cursor, [seq]).get(seq) if seq else None
        if seq is None or case_seq is None:
            around_seq = seq or self._context.last_login_seq
            seqs = self._find_logins(SCORED_VERDICTS, RECENT_PATH_LENGTH, around_seq, [user_id])
            description = "logins from around then" if seq else "latest logins"
            return LoginPath(self._config.names[user_id], seqs, description)
        case = case_states.get_case_states(self._cursor, [case_seq])[case_seq].case
        case_seqs, description = {case_seq}, f"attempts on this account in case {case_seq}"
        if case.incident_seq:
            case_filter = CaseFilter(user_ids=[user_id], among=[-case.incident_seq])
            states = case_states.find_cases(
                self._cursor, case_filter, MAX_PATH_CASES, riskiest_first=False
            )
            case_seqs |= {state.case.seq for state in states}
            description = f"attempts on this account in incident {case.incident_seq}"
        seqs_by_case = cases.get_attempt_seqs_by_case(self._cursor, sorted(case_seqs))
        nearest = sorted(chain(*seqs_by_case.values()), key=lambda each: abs(each - seq))
        if len(nearest) > MAX_PATH_LENGTH:
            description += f", of {len(nearest):,} in all"
        batch = load_visible_attempts(self._cursor, self._config, nearest[:MAX_PATH_LENGTH])
        seqs = batch.seq[batch.user_id == user_id].tolist()
        return LoginPath(self._config.names[user_id], seqs, description)

    def _find_logins(
        self, verdicts: Sequence[str], limit: int, around_seq: int, user_ids: Sequence[str] | None
    ) -> list[int]:
        """Return those of the `limit` nearest logins that have timings of the fixed password."""
        nearest = samples.find_nearest_login_seqs(
            self._cursor, verdicts, limit, around_seq, SEQ_WINDOW, user_ids
        )
        seqs: list[int] = load_visible_attempts(self._cursor, self._config, nearest).seq.tolist()
        return seqs

    def _sample_enrolment(
        self, user_ids: Sequence[str], per_user: int, subject: str
    ) -> SampleStratum:
        seqs_by_user = samples.get_enrolment_seqs(self._cursor, user_ids).values()
        seqs = [
            int(seq)
            for user_seqs in seqs_by_user
            for seq in self._rng.permutation(user_seqs)[:per_user]
        ]
        total = sum(map(len, seqs_by_user))
        quantity = "all" if len(seqs) == total else f"a random {len(seqs):,} of the"
        return SampleStratum(
            seqs, f"{quantity} {format_count(total, 'enrolment attempt')} by {subject}"
        )

    def _sample_neighbours(
        self, user_id: str, embedding: Floats, per_user: int, reference: str
    ) -> SampleStratum:
        similarity = {
            other_id: float(embedding @ outline.centroid)
            for other_id, outline in self._context.outlines.get_user_outlines().items()
            if other_id != user_id
        }
        nearest = sorted(similarity, key=similarity.__getitem__, reverse=True)[:NEIGHBOUR_COUNT]
        users = format_count(len(nearest), "other person", "other people")
        subject = f"the {users} most like {reference}"
        qualifier = (
            "" if self._outlines_complete else f" (of the {len(similarity):,} on the map so far)"
        )
        return self._sample_enrolment(nearest, per_user, subject + qualifier)

    def _list_latest_logins(
        self, verdicts: Sequence[str], limit: int, subject: str, user_ids: Sequence[str] | None
    ) -> SampleStratum:
        latest = self._context.last_login_seq
        seqs = self._find_logins(verdicts, limit, latest, user_ids)
        return SampleStratum(seqs, f"the latest {len(seqs):,} of the {subject}")

    def _load_embeddings(self, seqs: Sequence[int]) -> tuple[list[int], Floats]:
        batch = load_visible_attempts(self._cursor, self._config, seqs)
        encoded = encode_attempts(self._cursor, self._config, self._model, batch)
        return batch.seq.tolist(), encoded.embedding

    def _build_unavailable_error(self, seq: int) -> NotFoundError | ConflictError:
        attempt = samples.find_attempt_by_seq(self._cursor, seq)
        if attempt is None:
            return NotFoundError(f"There is no attempt {seq}. It may have expired or been erased.")
        if attempt.timings is None:
            return ConflictError(
                f"No timings were kept of attempt {seq}, so it cannot be projected."
            )
        if not is_user_visible(self._config, attempt.user_id):
            return ConflictError(f"Attempt {seq} is of a person who is not monitored.")
        return ConflictError(f"Attempt {seq} is of an earlier password, so it cannot be projected.")
