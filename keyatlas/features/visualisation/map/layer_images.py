"""Renders the decision map as PNG images. They are translucent, so one serves both themes."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageColor

from keyatlas.features.visualisation.map.hues import HUES
from keyatlas.features.visualisation.map.schemas import BackgroundImage, LayerName
from model.arrays import Floats
from model.mapping.decision_map import DecisionMap

GRADIENT_COLOUR = "#e8710a"
NETWORK_ONLY_COLOUR, STATISTIC_ONLY_COLOUR = "#2f7fe8", "#e8710a"
OPACITY = 0.55


def render_layer_images(
    decision_map: DecisionMap, user_hues: Sequence[int]
) -> dict[LayerName, BackgroundImage]:
    """Return an image per layer. `user_hues` has the hue of each of the decision map's profiles."""
    [x0, y0], [x1, y1] = decision_map.bounds.tolist()

    def render_image(colour: ArrayLike, alpha: Floats) -> BackgroundImage:
        pixels = np.empty((*alpha.shape, 4), np.uint8)
        pixels[..., :3], pixels[..., 3] = colour, 255 * alpha.clip(0, 1)
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "PNG")
        url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
        return BackgroundImage(url, (x0, y0, x1, y1), OPACITY)

    colours_by_theme = [[ImageColor.getrgb(each) for each in theme] for theme in HUES.values()]
    hues = np.mean(colours_by_theme, axis=0)[list(user_hues)]
    disagreement_colours = np.array(
        [ImageColor.getrgb(each) for each in (STATISTIC_ONLY_COLOUR, NETWORK_ONLY_COLOUR)]
    )
    distortion = np.square(
        decision_map.gradient_magnitude / np.quantile(decision_map.gradient_magnitude, 0.99)
    )
    return {
        "accepted": render_image(hues[decision_map.accepted_as], decision_map.confidence),
        "tearing": render_image(ImageColor.getrgb(GRADIENT_COLOUR), distortion),
        "disagreement": render_image(
            disagreement_colours[1 * (decision_map.disagreement > 0)],
            abs(decision_map.disagreement),
        ),
    }
