"""`KeystrokeVerifier`: training, scoring and the map as one scikit-learn estimator."""

import json
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
lazy from plotly.graph_objects import Figure

from capture.files.errors import MissingUserColumnError
from capture.files.reader import read_frame
from capture.files.table import AttemptTable
from capture.files.units import TimeUnit
from keyatlas.core.data_directory import PRIVATE_DIRECTORY_MODE
from keyatlas.core.names import normalise_name
from keyatlas.core.settings import DEFAULT_FALSE_MATCH_RATE
from keyatlas.estimator.frames import PathLike, warn_about_faults
from keyatlas.features.enrolment.import_screening import pack_usable_timings, screen_attempts
from model.arrays import Floats
from model.bundle import AnyModel, CorruptModelError, Model, PretrainedModel
from model.enrolment import MIN_ENROLMENT_ATTEMPTS, MIN_SCORED_ATTEMPTS, Enrolment
from model.profile import Profile, build_scoring_profile
from model.stream import ScoredRows, judge_rows
from model.verdict import Verdict, compute_thresholds
lazy from keyatlas.estimator.map_figure import build_map_figure
lazy from model.mapping.outline import compute_outline
lazy from model.training import TrainingSettings, train

FORMAT_VERSION = 1
_METADATA_FILE = "verifier.json"
_ENROLMENT_FILE = "enrolment.safetensors"


class KeystrokeVerifier(BaseEstimator):  # type: ignore[misc]
    """Verifies that each attempt was typed by the user whom it names.

    Every method takes a DataFrame in any layout of docs/files.md, and returns one result for each
    attempt, in order. Names match in any letter case.

    Parameters
    ----------
    false_match_rate : The target share of impostor attempts to accept, from 0.001 to 0.1.
    training_effort : Scales the number of training steps.
    embedding_size : The length of the vectors that `transform` returns.
    unit : The unit of the times, "s" or "ms", for frames in which it cannot be inferred.
    random_state : The training seed. None draws a new one for each `fit`.

    Attributes
    ----------
    model_ : The trained model, or the pretrained comparator if no user has 20 attempts.
    users_ : (m,) the names of the users who are scored.
    """

    def __init__(
        self,
        *,
        false_match_rate: float = DEFAULT_FALSE_MATCH_RATE,
        training_effort: float = 1.0,
        embedding_size: int = 128,
        unit: TimeUnit | None = None,
        random_state: int | None = None,
    ) -> None:
        self.false_match_rate = false_match_rate
        self.training_effort = training_effort
        self.embedding_size = embedding_size
        self.unit = unit
        self.random_state = random_state

    def fit(self, attempts: pd.DataFrame, y: None = None) -> Self:
        """Enrol the users in `attempts`, and train on those with at least 20 attempts.

        A user is scored from 5 attempts. Invalid, scripted and copied attempts are omitted with a
        warning. Raise `ValueError` if no user has 5. `y` is ignored.
        """
        compute_thresholds(self.false_match_rate)  # validates it before the training
        if not (0 < self.training_effort < np.inf and self.embedding_size >= 2):
            raise ValueError(
                f"Expected training_effort > 0 and embedding_size >= 2, but got "
                f"{self.training_effort!r} and {self.embedding_size!r}."
            )
        enrolment = _build_enrolment(self._read_table(attempts))
        max_count = max(map(len, enrolment.group_rows_by_person().values()), default=0)
        if max_count < MIN_SCORED_ATTEMPTS:
            raise ValueError(
                f"A user needs {MIN_SCORED_ATTEMPTS} valid attempts, but the most in `attempts` "
                f"is {max_count}."
            )
        model: AnyModel = PretrainedModel(enrolment.keys_ms.shape[1])
        if max_count >= MIN_ENROLMENT_ATTEMPTS:
            seed = self.random_state
            settings = TrainingSettings(
                seed=int(np.random.default_rng().integers(2**31) if seed is None else seed),
                effort=self.training_effort,
                embedding_size=self.embedding_size,
            )
            model = train(enrolment, settings)
        self._set_fitted_state(model, enrolment)
        return self

    def predict(self, probes: pd.DataFrame) -> NDArray[np.str_]:
        """Return (n,) verdicts: `accepted`, `uncertain`, `flagged` or `unscored`.

        Each attempt is decided alone. It is `unscored` if it is invalid or its user is not scored.
        """
        return self._score_table(self._read_probes(probes)).verdict

    def predict_risk(self, probes: pd.DataFrame) -> NDArray[np.float64]:
        """Return (n,) risks from 0 to 100, as `keyatlas score` does, and NaN where unscored."""
        return self._score_table(self._read_probes(probes)).score

    def transform(self, probes: pd.DataFrame) -> Floats:
        """Return (n, embedding_size) unit-length embeddings, and NaN for invalid attempts."""
        table, model = self._read_probes(probes, needs_user=False), self._get_trained_model()
        return _expand_rows(model.encode(table.keys_ms[table.usable]).embedding, table.usable)

    def project(self, probes: pd.DataFrame) -> Floats:
        """Return (n, 2) map coordinates, and NaN for invalid attempts."""
        return self._project_table(self._read_probes(probes, needs_user=False))

    def plot_map(self, probes: pd.DataFrame | None = None) -> Figure:
        """Return a Plotly figure of each user's cloud and outline, with `probes` by verdict."""
        model = self._get_trained_model()
        accept = compute_thresholds(self.false_match_rate).accept
        outlines = {
            name: compute_outline(
                model, profile, model.encode(self._enrolment.keys_ms[rows]), accept
            )
            for name, rows in self._enrolment.group_rows_by_person().items()
            if isinstance(profile := self._profiles.get(normalise_name(name)), Profile)
        }
        if probes is None:
            return build_map_figure(outlines, None)
        table = self._read_probes(probes)
        scored, (x, y) = self._score_table(table), self._project_table(table).T
        points = pd.DataFrame(
            {"user": table.user, "verdict": scored.verdict, "risk": scored.score, "x": x, "y": y}
        )
        return build_map_figure(outlines, points[table.usable])

    def save(self, path: PathLike) -> None:
        """Write the verifier to the directory `path`, as safetensors and JSON.

        The files hold the users' names and enrolment timings, which are biometric data.
        """
        check_is_fitted(self)
        directory = Path(path)
        directory.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
        names, user_indices = np.unique(self._enrolment.person, return_inverse=True)
        metadata = {
            "format_version": FORMAT_VERSION,
            "params": self.get_params(),
            "names": names.tolist(),
            "is_trained": isinstance(self.model_, Model),
        }
        text = json.dumps(metadata, default=np.generic.item)
        # An interrupted overwrite must not load as a mixture of two verifiers.
        (directory / _METADATA_FILE).unlink(missing_ok=True)
        if isinstance(self.model_, Model):
            self.model_.save(directory)
        arrays = {
            "keys_ms": self._enrolment.keys_ms,
            "user_indices": user_indices,
            "sitting": self._enrolment.sitting,
        }
        save_file(arrays, directory / _ENROLMENT_FILE)
        (directory / _ENROLMENT_FILE).chmod(0o600)
        (directory / _METADATA_FILE).write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Return the verifier that `save` wrote to `path`, or raise `CorruptModelError`."""
        directory = Path(path)
        try:
            metadata = json.loads((directory / _METADATA_FILE).read_bytes())
            if (version := metadata["format_version"]) != FORMAT_VERSION:
                raise ValueError(f"format_version is {version}, but expected {FORMAT_VERSION}")
            arrays = load_file(directory / _ENROLMENT_FILE)
            names = np.array(metadata["names"], np.str_)[arrays["user_indices"]]
            enrolment = Enrolment(arrays["keys_ms"], names, arrays["sitting"])
            key_count = enrolment.keys_ms.shape[1]
            model = Model.load(directory) if metadata["is_trained"] else PretrainedModel(key_count)
            verifier = cls(**metadata["params"])
            verifier._set_fitted_state(model, enrolment)
        except (OSError, ValueError, LookupError, TypeError, SafetensorError) as error:
            raise CorruptModelError(f"The verifier in {path} cannot be read: {error}") from error
        return verifier

    def _set_fitted_state(self, model: AnyModel, enrolment: Enrolment) -> None:
        profiles = {
            name: profile
            for name, rows in enrolment.group_rows_by_person().items()
            if (profile := build_scoring_profile(model, enrolment.keys_ms[rows])) is not None
        }
        self._enrolment = enrolment
        self._profiles = {normalise_name(name): profile for name, profile in profiles.items()}
        self.model_, self.users_ = model, np.array(list(profiles), np.str_)

    def _get_trained_model(self) -> Model:
        check_is_fitted(self)
        if not isinstance(self.model_, Model):
            raise ValueError(
                "Embeddings and the map need a trained model: call `fit` with at least one user "
                f"who has {MIN_ENROLMENT_ATTEMPTS} attempts."
            )
        return self.model_

    def _read_table(self, frame: pd.DataFrame, *, needs_user: bool = True) -> AttemptTable:
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(
                f"Expected a DataFrame, not {type(frame).__name__}. `read_attempts` reads files."
            )
        try:
            return read_frame(frame, unit=self.unit)
        except MissingUserColumnError:
            if needs_user:
                raise ValueError(
                    "The DataFrame has no `user` column, which names who typed."
                ) from None
            return read_frame(frame, unit=self.unit, user="anonymous")

    def _read_probes(self, probes: pd.DataFrame, *, needs_user: bool = True) -> AttemptTable:
        check_is_fitted(self)
        table = self._read_table(probes, needs_user=needs_user)
        if table.key_count != self.model_.key_count:
            raise ValueError(
                f"`probes` has {table.key_count} keys an attempt, but the verifier was fitted on "
                f"{self.model_.key_count}."
            )
        warn_about_faults(table.faults, "without a result")
        return table

    def _score_table(self, table: AttemptTable) -> ScoredRows:
        names = np.array([normalise_name(name) for name in table.user], np.str_)
        is_scored = table.usable & np.isin(names, list(self._profiles))
        risks = np.full(len(table), np.nan)
        verdicts = np.full(len(table), Verdict.UNSCORED.value, object)
        if is_scored.any():
            scored = judge_rows(
                self.model_,
                self._profiles,
                names[is_scored],
                self.model_.encode(table.keys_ms[is_scored]),
                compute_thresholds(self.false_match_rate),
                adapt=False,
            )
            risks[is_scored], verdicts[is_scored] = scored.score, scored.verdict
        return ScoredRows(risks, verdicts.astype(np.str_))

    def _project_table(self, table: AttemptTable) -> Floats:
        model = self._get_trained_model()
        return _expand_rows(model.project(model.encode(table.keys_ms[table.usable])), table.usable)


def _build_enrolment(table: AttemptTable) -> Enrolment:
    """Return the attempts that `keyatlas import` would enrol, in typing order."""
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(table.user):
        if (first_spelling := spellings.setdefault(normalise_name(name), name)) != name:
            raise ValueError(
                f"`attempts` names both {first_spelling!r} and {name!r}, which match as one user."
            )
    rejected = screen_attempts(table, pack_usable_timings(table), {}, None)
    faults = [table.build_fault(row, reason) for row, reason in rejected.items()]
    warn_about_faults([*table.faults, *faults], "not enrolled")
    rows = table.usable_in_typed_order
    rows = rows[~np.isin(rows, list(rejected))]
    return Enrolment(table.keys_ms[rows], table.user[rows].astype(np.str_), table.sitting[rows])


def _expand_rows(values: Floats, mask: NDArray[np.bool_]) -> Floats:
    """Return (len(mask), d) with the (mask.sum(), d) `values` at `mask`, and NaN elsewhere."""
    result = np.full((len(mask), values.shape[1]), np.nan, values.dtype)
    result[mask] = values
    return result
