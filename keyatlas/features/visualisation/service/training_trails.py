"""Reads the trails that were recorded while the current model was trained."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import TypeAdapter

from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.features.training.jobs import TRAILS_FILE
from keyatlas.features.verification.model_files import ModelFiles
from keyatlas.features.visualisation.context import VisualisationContext
from keyatlas.features.visualisation.explore.attempts import is_user_visible
from keyatlas.features.visualisation.explore.jobs import round_to_list
from model.projections.bundling import bundle_trails
from model.projections.trails import TrailFrame, TrainingTrails


@dataclass(frozen=True)
class BundledTrails(TrainingTrails):
    """The frames, and the (frames, attempts, 2) control points of their bundled trails."""

    bundled_training: list[list[list[float]]]
    bundled_layers: list[list[list[float]]]


@operation(STAFF)
def read_training_trails(context: VisualisationContext, actor: Actor) -> BundledTrails | None:
    """Return the trails with names for user ids and without erased users, or None if there are
    none.
    """
    config = context.config
    if config.model is None:
        return None
    try:
        text = (
            ModelFiles.from_version(context.data_directory, config.model).path / TRAILS_FILE
        ).read_bytes()
        trails = TypeAdapter(TrainingTrails).validate_json(text)
    except OSError, ValueError:
        return None
    rows = [row for row, user_id in enumerate(trails.people) if is_user_visible(config, user_id)]
    if not rows:
        return None
    names = [config.names[trails.people[row]] for row in rows]

    def filter_frames(frames: list[TrailFrame]) -> list[TrailFrame]:
        return [
            replace(frame, positions=[frame.positions[row] for row in rows]) for frame in frames
        ]

    def bundle_frames(frames: list[TrailFrame]) -> list[list[list[float]]]:
        layouts = np.array([frame.positions for frame in frames])
        return round_to_list(bundle_trails(layouts, np.array(names)), 3)

    training, layers = filter_frames(trails.training), filter_frames(trails.layers)
    return BundledTrails(names, training, layers, bundle_frames(training), bundle_frames(layers))
