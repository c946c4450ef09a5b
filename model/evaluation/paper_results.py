"""The result of `model.evaluation.paper`. Its field names are exported as JSON."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SilhouetteComparison:
    """The mean silhouette of one space or projection, with users as the clusters."""

    label: str
    published: float | None  # on the CMU data
    whole: float  # on a sample of all attempts, half of which were trained on
    held_out: float  # on a sample of the test rows


@dataclass(frozen=True)
class ScatterPanel:
    """One scatter plot of the report."""

    title: str
    silhouette: float
    # One string per group, of "x,y" pairs from 0 to 1000, which keeps the JSON small.
    dots: tuple[str, ...]


@dataclass(frozen=True)
class Reproduction:
    """All silhouettes and plots, beside the published values."""

    people: int
    sample: int  # attempts in each projection
    embedding_size: int
    comparisons: tuple[SilhouetteComparison, ...]
    projections: tuple[ScatterPanel, ...]  # each method on raw timings, then each on embeddings
    controls: tuple[ScatterPanel, ...]  # the 2-dimensional embedding, and the map
    published_one_user: tuple[float, ...]
    one_user: tuple[ScatterPanel, ...]  # test rows of randomly sampled users, worst first
    one_user_whole: tuple[float, ...]  # silhouettes of the same users on all rows, ascending
    others_in_view: int
