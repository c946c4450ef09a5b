"""Training: from an enrolment to a model with its network, cohort, map and comparator."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from model.arrays import Floats
from model.bundle import FeatureBatch, Model, TrainingPopulation
from model.comparator.fusion import MIN_FINE_TUNING_USER_COUNT, TrainedComparator
from model.comparator.template import truncate_durations
from model.comparator.training import FINE_TUNING_STEPS, fine_tune_weights
from model.comparator.weights import load_pretrained_weights
from model.encoding import ENCODERS, Encoding
from model.enrolment import MIN_ENROLMENT_ATTEMPTS, Enrolment
from model.features import TimingScaler, compute_durations
from model.mapping.fitting import fit_projector
from model.profile import summarise_population
from model.progress import Progress, ignore_progress
from model.sampling import TrainingSampler
from model.siamese import SiameseNetwork, compute_info_nce_loss

STEP_COUNT = 2000
MIN_STEP_COUNT = 40
CHECKPOINT_COUNT = 50
USERS_PER_BATCH = 40
ATTEMPTS_PER_USER = 6
FORGERIES_PER_BATCH = 16
LEARNING_RATE = 0.005
WEIGHT_DECAY = 0.15
WARM_UP_FRACTION = 0.15
COHORT_SIZE = 4000
# The progress at which the network, and then the map, is done. The comparator takes the rest.
NETWORK_PROGRESS_FRACTION = 0.45
MAP_PROGRESS_FRACTION = 0.6


@dataclass(frozen=True)
class TrainingSettings:
    """The options of `train`."""

    seed: int = 0
    effort: float = 1.0  # scales the number of steps
    encoding: Encoding = "gadf"
    with_map: bool = True
    embedding_size: int = 128


DEFAULT_SETTINGS = TrainingSettings()


def train(
    enrolment: Enrolment,
    settings: TrainingSettings = DEFAULT_SETTINGS,
    *,
    previous: Model | None = None,
    progress: Progress | None = None,
    watch: Callable[[int, int, Model], None] | None = None,
) -> Model:
    """Return a model trained on the users who have at least `MIN_ENROLMENT_ATTEMPTS` attempts.

    The map keeps the layout of `previous`. `watch(step, step_count, checkpoint)` is called before
    the first step and about `CHECKPOINT_COUNT` times after it. A checkpoint can encode, but has no
    map or cohort. Raise `ValueError` if no user has enough attempts.
    """
    progress = progress or ignore_progress
    all_user_rows = enrolment.group_rows_by_person().values()
    user_rows = [rows for rows in all_user_rows if len(rows) >= MIN_ENROLMENT_ATTEMPTS]
    if not user_rows:
        raise ValueError(
            f"Training needs a user with at least {MIN_ENROLMENT_ATTEMPTS} attempts, but the most "
            f"in `enrolment` is {max(map(len, all_user_rows), default=0)}."
        )
    training_rows = np.sort(np.concatenate(user_rows))
    durations_ms = compute_durations(enrolment.keys_ms)
    scaler = TimingScaler.fit(durations_ms[training_rows], len(user_rows))
    sampler = TrainingSampler(durations_ms, user_rows, np.random.default_rng(settings.seed))
    cohort_ms = sampler.sample_synthetic_users(COHORT_SIZE, 1)[:, 0]

    def sample_images() -> Floats:
        users_ms = sampler.sample_batch(USERS_PER_BATCH, ATTEMPTS_PER_USER)
        batch_ms = np.vstack([*users_ms, sampler.sample_forgeries(FORGERIES_PER_BATCH)])
        return ENCODERS[settings.encoding](scaler.standardise(batch_ms))

    step_count = max(MIN_STEP_COUNT, round(STEP_COUNT * settings.effort))
    model = _create_empty_model(enrolment.keys_ms.shape[1], settings.encoding, scaler)
    for step, network in enumerate(_iter_training_steps(sample_images, step_count, settings)):
        if step % max(1, step_count // CHECKPOINT_COUNT) == 0 or step == step_count:
            progress("Training the network", NETWORK_PROGRESS_FRACTION * step / step_count)
            model = replace(model, network=network.to_numpy())
            if watch:
                watch(step, step_count, model)
    model = replace(model, cohort=model.encode_durations(cohort_ms))
    histories_ms = [durations_ms[rows] for rows in user_rows]
    population = summarise_population(model, histories_ms)
    model = replace(model, population=population)
    if settings.with_map:
        progress("Laying out the map", NETWORK_PROGRESS_FRACTION)
        projector = fit_projector(
            model,
            enrolment.take(training_rows),
            previous=previous,
            seed=settings.seed,
            effort=settings.effort,
        )
        model = replace(model, projector=projector)
    model = replace(model, comparator=_train_comparator(histories_ms, settings, progress))
    progress("Done", 1.0)
    return model


def _train_comparator(
    histories_ms: list[Floats], settings: TrainingSettings, progress: Progress
) -> TrainedComparator:
    def report_step(step: int, step_count: int) -> None:
        if step % max(1, step_count // CHECKPOINT_COUNT) == 0:
            remaining = (1 - MAP_PROGRESS_FRACTION) * (1 - step / step_count)
            progress("Fine-tuning the comparator", 1 - remaining)

    weights = load_pretrained_weights()
    if len(histories_ms) >= MIN_FINE_TUNING_USER_COUNT:
        weights = fine_tune_weights(
            weights,
            [truncate_durations(history_ms) for history_ms in histories_ms],
            seed=settings.seed,
            step_count=max(1, round(FINE_TUNING_STEPS * settings.effort)),
            progress=report_step,
        )
    return TrainedComparator.calibrate(weights, len(histories_ms), sum(map(len, histories_ms)))


def _create_empty_model(key_count: int, encoding: Encoding, scaler: TimingScaler) -> Model:
    empty = np.empty(0)
    cohort, population = FeatureBatch(empty, empty), TrainingPopulation(empty, empty)
    return Model(key_count, encoding, scaler, (), None, cohort, population)


def _iter_training_steps(
    sample_images: Callable[[], Floats], step_count: int, settings: TrainingSettings
) -> Iterator[SiameseNetwork]:
    """Yield the network as initialised, and again after each optimiser step."""
    _, row_count, column_count = sample_images().shape
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = SiameseNetwork(row_count, column_count, settings.embedding_size)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, total_steps=step_count, pct_start=WARM_UP_FRACTION
    )
    yield network
    for _ in range(step_count):
        embeddings = network(torch.from_numpy(sample_images()))
        attempts, forgeries = embeddings.tensor_split([-FORGERIES_PER_BATCH])
        optimiser.zero_grad()
        torch.autograd.backward(
            compute_info_nce_loss(attempts.view(USERS_PER_BATCH, ATTEMPTS_PER_USER, -1), forgeries)
        )
        optimiser.step()
        schedule.step()
        yield network
