"""Dynamic t-SNE of a fixed sample of attempts across training steps and network layers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from model.arrays import Floats, RowIndices
from model.bundle import Model
from model.enrolment import Enrolment
from model.projections.quality import compute_silhouette
from model.projections.tsne import run_dynamic_tsne

USER_COUNT = 8
ATTEMPTS_PER_USER = 16
# Clusters form early, so the recorded steps are spaced geometrically by this ratio.
STEP_GROWTH = 1.5


@dataclass(frozen=True)
class TrailFrame:
    """One step or layer. `silhouette` is measured before projection, and needs two users."""

    name: str
    positions: list[list[float]]
    silhouette: float | None


@dataclass(frozen=True)
class TrainingTrails:
    """The frames of one training run. `people` holds each attempt's user."""

    people: list[str]
    training: list[TrailFrame]
    layers: list[TrailFrame]


class TrailRecorder:
    """Pass `record_step` to `train` as its callback, then call `build_trails`."""

    def __init__(self, enrolment: Enrolment, seed: int) -> None:
        rows_by_user = list(enrolment.group_rows_by_person().values())
        user_indices = np.random.default_rng(seed).permutation(len(rows_by_user))[:USER_COUNT]
        self._sample = enrolment.take(
            np.concatenate(
                [
                    select_evenly_spaced(rows_by_user[each], ATTEMPTS_PER_USER)
                    for each in user_indices
                ]
            )
        )
        self._embeddings: dict[int, Floats] = {}

    def record_step(self, done: int, steps: int, model: Model) -> None:
        """Store the sample's embeddings if step `done` of `steps` is one that is recorded."""
        if done >= STEP_GROWTH * max(self._embeddings, default=0) or done == steps:
            self._embeddings[done] = model.encode(self._sample.keys_ms).embedding

    def build_trails(self, model: Model) -> TrainingTrails:
        """Return the frames of the recorded steps and of the trained `model`'s layers."""
        steps = {f"step {done:,}": points for done, points in self._embeddings.items()}
        layers = model.layers(self._sample.keys_ms)
        return TrainingTrails(
            self._sample.person.tolist(), self._build_frames(steps), self._build_frames(layers)
        )

    def _build_frames(self, spaces: Mapping[str, Floats]) -> list[TrailFrame]:
        labels, layouts = self._sample.person, run_dynamic_tsne([*spaces.values()])
        return [
            TrailFrame(
                name,
                layout.astype(np.float64).round(3).tolist(),
                float(compute_silhouette(points, labels).mean()) if len(set(labels)) > 1 else None,
            )
            for (name, points), layout in zip(spaces.items(), layouts, strict=True)
        ]


def select_evenly_spaced(rows: RowIndices, count: int) -> RowIndices:
    """Return `count` of `rows` at even intervals, or all of them if there are fewer."""
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).round().astype(np.intp)]
