"""Scores the rows of a file with the server's model and profiles, and stores nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np

from capture.files.table import AttemptTable
from keyatlas.core.errors import ConflictError
from keyatlas.core.names import format_name_list
from keyatlas.core.permissions import OWNERS, Actor, operation
from keyatlas.core.spreadsheet import strip_byte_order_mark, to_csv
from keyatlas.features.verification.batch import get_ineligibility_reason
from keyatlas.features.verification.context import VerificationContext
from keyatlas.features.verification.model_files import ModelFiles
from keyatlas.features.verification.user_state import USER_BATCH_SIZE, to_thresholds
from model.bundle import PretrainedModel
from model.enrolment import group_rows_by_label
from model.profile import AnyProfile, build_scoring_profile
from model.projector import Projector
from model.stream import judge_rows
from model.verdict import Verdict
from store import profile_log
from store.configuration import ThresholdsVersion


@dataclass(frozen=True)
class ScoringSnapshot:
    """The picklable inputs of `score_table`, so that it can run outside the server.

    `user_ids` is keyed by the names in the file, and `profiles` by user id.
    """

    model: ModelFiles | PretrainedModel
    thresholds: ThresholdsVersion
    user_ids: dict[str, str]
    frozen_user_ids: frozenset[str]
    profiles: dict[str, AnyProfile]
    projector: Projector | None  # the model's, with the clouds of users who enrolled since


@dataclass(frozen=True)
class ScoredFile:
    """The output CSV, row counts by verdict, and a list of the names without a profile."""

    csv: str
    verdict_counts: dict[str, int]
    unscored_names: str


@operation(OWNERS)
def load_scoring_snapshot(
    context: VerificationContext, actor: Actor, names: Sequence[str]
) -> ScoringSnapshot:
    """Return the current model, thresholds and profiles for the eligible users in `names`."""
    config = context.config
    users_by_name = {name: config.find_user(name) for name in names}
    users = {
        name: user
        for name, user in users_by_name.items()
        if user and not get_ineligibility_reason(user)
    }
    context.update_map()
    cache = context.get_scoring_cache()
    model, profiles = cache.scoring_model, {}
    with context.database.read() as cursor:
        for user_ids in batched(
            {user.id for user in users.values()}, USER_BATCH_SIZE, strict=False
        ):
            samples = profile_log.load_profile_samples(cursor, cache.password.version, user_ids)
            for user_id, rows in group_rows_by_label(samples.user_id).items():
                keys_ms, is_learned = samples.keys_ms[rows], samples.learned[rows]
                if profile := build_scoring_profile(model, keys_ms, is_learned):
                    profiles[user_id] = profile
    return ScoringSnapshot(
        model
        if isinstance(model, PretrainedModel)
        else ModelFiles.from_version(context.data_directory, cache.version),
        config.thresholds,
        {name: user.id for name, user in users.items()},
        frozenset(user.id for user in users.values() if user.frozen),
        profiles,
        None if isinstance(model, PretrainedModel) else model.projector,
    )


def score_table(snapshot: ScoringSnapshot, table: AttemptTable, *, adapt: bool) -> ScoredFile:
    """Return the score, verdict and map coordinates of each row of `table`, in file order.

    Invalid rows and rows of users without a profile are `unscored`. With `adapt`, profiles that are
    not frozen adapt in memory. Without a trained model there are no coordinates.
    """
    model = (
        replace(snapshot.model.load(), projector=snapshot.projector)
        if isinstance(snapshot.model, ModelFiles)
        else snapshot.model
    )
    profiles = snapshot.profiles
    if table.key_count != model.key_count:
        raise ConflictError(
            f"The file's attempts have {table.key_count} keys, but the fixed password has "
            f"{model.key_count}."
        )
    usable_rows = np.flatnonzero(table.usable)
    claimed_ids = np.array(
        [snapshot.user_ids.get(name, "") for name in table.user[usable_rows]], np.str_
    )
    features = model.encode(table.keys_ms[usable_rows])
    cells = np.full((len(table), 5), None, dtype=object)
    cells[:, 0], cells[:, 2] = table.user, Verdict.UNSCORED.value
    if not isinstance(model, PretrainedModel):
        cells[usable_rows, 3:] = model.project(features).astype(np.float64).round(6)
    for is_frozen in (True, False):
        user_ids = [
            user_id for user_id in profiles if (user_id in snapshot.frozen_user_ids) == is_frozen
        ]
        rows = np.flatnonzero(np.isin(claimed_ids, user_ids))
        if len(rows):
            scored = judge_rows(
                model,
                profiles,
                claimed_ids[rows],
                features[rows],
                to_thresholds(snapshot.thresholds),
                adapt=adapt and not is_frozen,
            )
            cells[usable_rows[rows], 1], cells[usable_rows[rows], 2] = (
                scored.score.round(8),
                scored.verdict,
            )
    verdict_counts = {
        verdict.value: int(np.sum(cells[:, 2] == verdict.value)) for verdict in Verdict
    }
    unscored_names = dict.fromkeys(table.user[usable_rows[~np.isin(claimed_ids, list(profiles))]])
    csv = strip_byte_order_mark(to_csv(["user", "score", "verdict", "x", "y"], cells.tolist()))
    return ScoredFile(csv, verdict_counts, format_name_list(list(unscored_names)))
