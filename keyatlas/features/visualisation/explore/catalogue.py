"""The projection methods and presets that the Explore page offers, and the request schema."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from keyatlas.core.validation import MAX_SEQ

MIN_PROJECTED_ATTEMPTS = 8
MAX_SAMPLE_SIZE = 1200
MAX_PATH_LENGTH = 50
FeatureSpace = Literal["embeddings", "timings"]
Seq = Annotated[int, Field(ge=1, le=MAX_SEQ, strict=True)]
Seqs = Annotated[tuple[Seq, ...], Field(max_length=MAX_SAMPLE_SIZE)]


@dataclass(frozen=True)
class MethodParameter:
    """A hyperparameter's slider. `name` is a field of `ProjectionRequest`."""

    name: str
    label: str
    default: float
    min: float
    max: float
    step: float


@dataclass(frozen=True)
class ProjectionMethod:
    """A method's description and hyperparameters. A slow method runs in a subprocess."""

    description: str
    parameters: tuple[MethodParameter, ...] = ()
    is_slow: bool = False
    is_supervised: bool = False


NEIGHBOURS = MethodParameter("neighbours", "Neighbours", 15, 2, 100, 1)
PERPLEXITY = MethodParameter("neighbours", "Perplexity", 30, 2, 100, 1)
MIN_DIST = MethodParameter("least_gap", "Minimum distance", 0.1, 0, 1, 0.05)
ITERATIONS = MethodParameter("rounds", "Iterations", 100, 10, 500, 10)
SEED = MethodParameter("seed", "Seed", 0, 0, 99, 1)
ROBUSTNESS = MethodParameter("robustness", "Robustness", 1, 0, 2, 0.25)
DECAY = MethodParameter("decay", "Decay", 0, 0, 0.9, 0.05)


def _build_supervised_method(description: str) -> ProjectionMethod:
    return ProjectionMethod(description, (DECAY, ROBUSTNESS), is_supervised=True)


METHODS = {
    "PCA": ProjectionMethod("The directions in which the attempts differ most."),
    "t-SNE": ProjectionMethod(
        "Keeps close neighbours together. The sizes of clusters and the gaps mean little.",
        (PERPLEXITY, SEED),
        is_slow=True,
    ),
    "HyperNP": ProjectionMethod(
        "A network that has learned t-SNE at every perplexity, so the slider acts at once. "
        "The sizes of clusters and the gaps mean little.",
        (SEED,),
        is_slow=True,
    ),
    "SSNP": ProjectionMethod(
        "A network that also maps each position back to typing. It is given no names.",
        (SEED,),
        is_slow=True,
    ),
    "UMAP": ProjectionMethod(
        "Keeps close neighbours together, in tight clusters. The gaps mean little.",
        (NEIGHBOURS, MIN_DIST, SEED),
        is_slow=True,
    ),
    "LLE": ProjectionMethod(
        "Keeps each attempt's place among its neighbours. Clusters can shrink to dots.",
        (NEIGHBOURS,),
        is_slow=True,
    ),
    "Isomap": ProjectionMethod(
        "Keeps distances as measured from neighbour to neighbour.", (NEIGHBOURS,), is_slow=True
    ),
    "MDS": ProjectionMethod(
        "Keeps all distances as well as it can, so what is unlike the rest lies far out.",
        (ITERATIONS,),
        is_slow=True,
    ),
    "weighted PCA": ProjectionMethod("Keeps apart the pairs that are given as dissimilar."),
    "normalised PCA": ProjectionMethod(
        "Outliers cannot pull the axes towards themselves, so the usual typing keeps its shape.",
        (ROBUSTNESS,),
    ),
    "supervised PCA": _build_supervised_method(
        "The directions in which different people differ most."
    ),
    "repulsion": _build_supervised_method(
        "Pushes different people apart, on axes that are uncorrelated."
    ),
    "attraction": _build_supervised_method("Draws each person's own attempts together."),
    "ratio": _build_supervised_method(
        "Pushes different people apart while it draws each one's own together."
    ),
}


@dataclass(frozen=True)
class ExplorePreset:
    """A task on the page: a method and a feature space for each of the two panels."""

    name: str
    description: str
    panels: tuple[tuple[str, FeatureSpace], tuple[str, FeatureSpace]]
    colour_by: str = "person"


PRESETS = (
    ExplorePreset(
        "Overview",
        "Who types like whom.",
        (("PCA", "embeddings"), ("HyperNP", "embeddings")),
    ),
    ExplorePreset(
        "Find outliers",
        "Odd timings lie far out.",
        (("normalised PCA", "timings"), ("MDS", "timings")),
        colour_by="outlierScore",
    ),
    ExplorePreset(
        "Separate users",
        "Axes chosen to part these people.",
        (("ratio", "embeddings"), ("ratio", "timings")),
    ),
    ExplorePreset(
        "Find boundaries",
        "Where one person's typing turns into another's.",
        (("SSNP", "embeddings"), ("SSNP", "timings")),
    ),
)


def _build_range_field(parameter: MethodParameter) -> object:
    return Field(ge=parameter.min, le=parameter.max)


class ProjectionRequest(BaseModel):
    """A projection of attempts. Each method reads only its own hyperparameters."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    attempts: Annotated[Seqs, Field(description="The `seq` of each, from a sample")]
    method: Annotated[str, Field(max_length=40, description=", ".join(METHODS))] = "PCA"
    space: FeatureSpace = "embeddings"
    dimensions: Literal[1, 2, 3] = 2
    neighbours: Annotated[int | None, _build_range_field(NEIGHBOURS)] = None
    least_gap: Annotated[float, _build_range_field(MIN_DIST)] = MIN_DIST.default
    rounds: Annotated[int, _build_range_field(ITERATIONS)] = int(ITERATIONS.default)
    seed: Annotated[int, _build_range_field(SEED)] = int(SEED.default)
    robustness: Annotated[float, _build_range_field(ROBUSTNESS)] = ROBUSTNESS.default
    decay: Annotated[float, _build_range_field(DECAY)] = DECAY.default
    set_apart: Annotated[
        Seqs,
        Field(description="For weighted PCA. Without any, the other space gives the weights"),
    ] = ()
