"""A user's profile: their template with its score normalisation. Building, adapting, scoring."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.arrays import Floats
from model.batching import detect_batch_intervals
from model.bundle import AnyModel, FeatureBatch, Model, PretrainedModel, TrainingPopulation
from model.comparator.fusion import UNTRAINED_Z_OFFSET, Fusion
from model.comparator.profile import ComparatorProfile
from model.enrolment import MIN_ENROLMENT_ATTEMPTS, MIN_SCORED_ATTEMPTS
from model.features import TimingScaler
from model.maturity import MIN_FAIR_ATTEMPTS, compute_maturity
from model.normalisation import ScoreNormaliser, compute_cohort_quantiles
from model.quantisation import TimingQuantisation
from model.risk import z_score_to_risk
from model.template import Template
from model.unseen_users import compute_centroid, compute_unseen_user_weight, estimate_z_offset

MAX_TEMPLATE_SIZE = 128  # older attempts would have negligible weight
RENORMALISATION_INTERVAL = 16  # in adaptations
# The attempts that a profile depends on: those of the template at its last renormalisation.
MAX_HISTORY_LENGTH = MAX_TEMPLATE_SIZE + RENORMALISATION_INTERVAL
# One template's cohort quantiles are noisy, so they are shrunk towards the population's mean.
POPULATION_QUANTILE_WEIGHT = 0.6
POPULATION_SAMPLE_SIZE = 100


class ComponentRisks(NamedTuple):
    """The (n,) risks by the embedding distance alone, and by the timing LLR alone."""

    network: Floats
    statistic: Floats


@dataclass(frozen=True)
class Profile:
    """All that scoring needs to know about one user under one trained model."""

    template: Template
    normaliser: ScoreNormaliser
    quantisation: TimingQuantisation | None
    z_offset: float  # above 0 only for a user who enrolled after training
    enrolled_count: int
    learned_count: int  # attempts added by adaptation
    scaling: TimingScaler
    fusion: Fusion | None  # None if the model has no comparator, or for too few attempts
    # By batching interval. Each is built when a probe first needs it.
    batched_templates: dict[int, tuple[Template, ScoreNormaliser]] = field(default_factory=dict)

    @property
    def weights_version(self) -> None:
        """None, as the trained model names its weights. See `ComparatorProfile`."""
        return None

    @property
    def durations_ms(self) -> Floats:
        """The (n, 2K - 1) durations of the template's attempts."""
        return self.template.features.get_durations()

    @property
    def centroid(self) -> Floats:
        """The (D,) recency-weighted mean of the template's embeddings."""
        return self.template.weights @ self.template.features.embedding

    @property
    def attempt_count(self) -> int:
        return self.enrolled_count + self.learned_count

    @property
    def is_provisional(self) -> bool:
        """Whether the profile has so few attempts that its flags are marked provisional."""
        return self.attempt_count < MIN_FAIR_ATTEMPTS

    @property
    def maturity(self) -> float:
        """From 0 to 1. Below 1, the flag threshold is raised."""
        return compute_maturity(self.attempt_count)


type AnyProfile = Profile | ComparatorProfile


def build_scoring_profile(
    model: AnyModel, keys_ms: Floats, is_learned: NDArray[np.bool_] | None = None
) -> AnyProfile | None:
    """Return the profile that scores a user with these (n, K, 2) attempts, oldest first.

    A trained model covers a user from `MIN_ENROLMENT_ATTEMPTS` enrolled attempts. Otherwise the
    pretrained comparator does. Return None for fewer than `MIN_SCORED_ATTEMPTS`.
    """
    if is_learned is None:
        is_learned = np.zeros(len(keys_ms), np.bool_)
    learned_count = int(np.count_nonzero(is_learned))
    enrolled_count = len(keys_ms) - learned_count
    if enrolled_count < MIN_SCORED_ATTEMPTS:
        return None
    if not isinstance(model, PretrainedModel):
        if enrolled_count >= MIN_ENROLMENT_ATTEMPTS:
            return build_profile_from_log(model, keys_ms, is_learned)
        model = PretrainedModel(model.key_count)
    return ComparatorProfile(
        model.weights_version,
        None,
        model.encode(keys_ms[-MAX_HISTORY_LENGTH:]).get_durations(),
        enrolled_count,
        learned_count,
    )


def build_profile(model: Model, enrolled: FeatureBatch, learned: FeatureBatch) -> Profile:
    """Return the profile of `enrolled`, adapted to each of `learned`. Both are oldest first."""
    history = enrolled[-MAX_HISTORY_LENGTH:].concatenate(learned[-MAX_HISTORY_LENGTH:])
    latest_enrolled = enrolled[-MAX_TEMPLATE_SIZE:]
    return _assemble_profile(model, latest_enrolled, history, len(enrolled), len(learned))


def build_profile_from_log(model: Model, keys_ms: Floats, is_learned: NDArray[np.bool_]) -> Profile:
    """Return the profile of (n, K, 2) attempts, in the order in which they were added.

    Enrolment and adaptation can interleave, so that re-enrolment takes effect. Only the attempts
    that the profile still depends on are encoded.
    """
    enrolled_rows = np.flatnonzero(~is_learned)
    enrolled = model.encode(keys_ms[enrolled_rows[-MAX_TEMPLATE_SIZE:]])
    history = model.encode(keys_ms[-MAX_HISTORY_LENGTH:])
    learned_count = len(keys_ms) - len(enrolled_rows)
    return _assemble_profile(model, enrolled, history, len(enrolled_rows), learned_count)


def adapt_profile(model: AnyModel, profile: AnyProfile, attempt: FeatureBatch) -> AnyProfile:
    """Return `profile` with one attempt added. `model.decision` decides which attempts qualify."""
    if isinstance(profile, ComparatorProfile):
        return profile.add_attempt(attempt.get_durations())
    model = _require_trained(model)
    if fusion := profile.fusion:
        durations_ms = _get_durations(profile.scaling, attempt)
        adapted = fusion.profile.add_attempt(durations_ms)
        if adapted.fitted_count != fusion.profile.fitted_count:
            profile = replace(profile, batched_templates={})
        fusion = replace(fusion, profile=adapted)
    features = profile.template.features[1 - MAX_TEMPLATE_SIZE :].concatenate(attempt)
    template = Template.fit(features, profile.attempt_count + 1)
    profile = replace(
        profile, template=template, fusion=fusion, learned_count=profile.learned_count + 1
    )
    if profile.learned_count % RENORMALISATION_INTERVAL:
        return profile
    normaliser, quantisation = _fit_normalisation(model, template, profile.z_offset)
    return replace(profile, normaliser=normaliser, quantisation=quantisation)


def score(model: AnyModel, profile: AnyProfile, attempts: FeatureBatch) -> Floats:
    """Return the (n,) risks of `attempts` against `profile`, from 0 to 100."""
    if isinstance(profile, ComparatorProfile):
        probes_ms = attempts.get_durations()
        z_scores = profile.compute_z_scores(probes_ms, detect_batch_intervals(probes_ms))
        return z_score_to_risk(z_scores + UNTRAINED_Z_OFFSET)
    distances = profile.template.compute_distance(attempts)
    if profile.quantisation and attempts.durations_ms is not None:
        distances += profile.quantisation.compute_penalty(attempts.durations_ms)
    z_scores = profile.normaliser.compute_z_scores(distances)
    if fusion := profile.fusion:
        probes_ms, intervals_ms = _get_durations(profile.scaling, attempts), None
        if attempts.durations_ms is not None:
            intervals_ms = detect_batch_intervals(probes_ms)
            for interval_ms in set(intervals_ms[intervals_ms > 0].tolist()):
                rows = np.flatnonzero(intervals_ms == interval_ms)
                template, normaliser = _get_batched_template(model, profile, fusion, interval_ms)
                z_scores[rows] = normaliser.compute_z_scores(
                    template.compute_distance(attempts[rows])
                )
        z_scores = fusion.fuse_z_scores(z_scores, probes_ms, intervals_ms)
    return z_score_to_risk(z_scores)


def score_parts(model: Model, profile: Profile, attempts: FeatureBatch) -> ComponentRisks:
    """Return the risks by each component of the distance, normalised against the cohort alone."""

    def compute_risks(compute_distance: Callable[[FeatureBatch], Floats]) -> Floats:
        quantiles = compute_cohort_quantiles(compute_distance(model.cohort))
        normaliser = ScoreNormaliser.from_quantiles(quantiles, profile.z_offset)
        return normaliser.compute_risks(compute_distance(attempts))

    return ComponentRisks(
        network=compute_risks(profile.template.compute_embedding_distance),
        statistic=compute_risks(profile.template.compute_timing_llr),
    )


def summarise_population(model: Model, durations_by_user: Sequence[Floats]) -> TrainingPopulation:
    """Return the statistics of the training users, given each one's (n, 2K - 1) durations in ms."""
    centroids, quantiles = [], []
    sampling_stride = 1 + len(durations_by_user) // POPULATION_SAMPLE_SIZE
    for index, durations_ms in enumerate(durations_by_user):
        features = model.encode_durations(durations_ms[-MAX_TEMPLATE_SIZE:])
        centroids.append(compute_centroid(features))
        if index % sampling_stride == 0:
            template = Template.fit(features, len(durations_ms))
            quantiles.append(compute_cohort_quantiles(template.compute_distance(model.cohort)))
    return TrainingPopulation(np.array(centroids), np.mean(quantiles, axis=0))


def _assemble_profile(
    model: Model,
    enrolled: FeatureBatch,
    history: FeatureBatch,
    enrolled_count: int,
    learned_count: int,
) -> Profile:
    """Return the profile that incremental adaptation would have reached."""

    def fit_template(omitted_count: int) -> Template:
        # Indexing copies, whereas a slice would keep all of `history` in memory.
        rows = np.arange(len(history) - omitted_count)[-MAX_TEMPLATE_SIZE:]
        return Template.fit(history[rows], enrolled_count + learned_count - omitted_count)

    z_offset = 0.0
    if weight := compute_unseen_user_weight(model, enrolled):
        initial = Template.fit(enrolled, enrolled_count)
        z_offset = weight * estimate_z_offset(model, initial, _estimate_quantiles(model, initial))
    last_normalised = fit_template(learned_count % RENORMALISATION_INTERVAL)
    normaliser, quantisation = _fit_normalisation(model, last_normalised, z_offset)
    counts, fusion = (enrolled_count, learned_count), None
    if (comparator := model.comparator) and len(history) >= MIN_SCORED_ATTEMPTS:
        fusion = Fusion(
            ComparatorProfile(
                comparator.weights_version,
                comparator.weights,
                _get_durations(model.scaling, history),
                *counts,
            ),
            comparator.fusion_weight,
            (1 - weight) * comparator.known_user_z_offset,
        )
    return Profile(
        fit_template(0), normaliser, quantisation, z_offset, *counts, model.scaling, fusion
    )


def _require_trained(model: AnyModel) -> Model:
    if isinstance(model, PretrainedModel):
        raise TypeError("A Profile needs its trained model, not a PretrainedModel.")
    return model


def _get_batched_template(
    model: AnyModel, profile: Profile, fusion: Fusion, interval_ms: int
) -> tuple[Template, ScoreNormaliser]:
    """Return the Siamese template of the user's attempts as batched at `interval_ms`."""
    if interval_ms not in profile.batched_templates:
        model = _require_trained(model)
        history_ms, _ = fusion.profile.get_condition_history(interval_ms)
        template = Template.fit(model.encode_durations(history_ms), fusion.profile.fitted_count)
        quantiles = _estimate_quantiles(model, template)
        normaliser = ScoreNormaliser.from_quantiles(quantiles, profile.z_offset)
        profile.batched_templates[interval_ms] = template, normaliser
    return profile.batched_templates[interval_ms]


def _get_durations(scaling: TimingScaler, attempts: FeatureBatch) -> Floats:
    """Return the (n, 2K - 1) durations in ms, restored from the timings of synthetic attempts."""
    if attempts.durations_ms is None:
        return scaling.restore_durations(attempts.timings)
    return attempts.durations_ms


def _fit_normalisation(
    model: Model, template: Template, z_offset: float
) -> tuple[ScoreNormaliser, TimingQuantisation | None]:
    """Return the parts of a profile that are too slow to refit after every adaptation."""
    normaliser = ScoreNormaliser.from_quantiles(_estimate_quantiles(model, template), z_offset)
    return normaliser, TimingQuantisation.estimate(template.features.durations_ms)


def _estimate_quantiles(model: Model, template: Template) -> Floats:
    quantiles = compute_cohort_quantiles(template.compute_distance(model.cohort))
    weight = POPULATION_QUANTILE_WEIGHT
    return (1 - weight) * quantiles + weight * model.population.cohort_quantiles
