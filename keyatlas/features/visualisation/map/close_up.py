"""The close-up of one user: their genuine attempts, impostor attempts, logins and drift."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from keyatlas.core.errors import ConflictError
from keyatlas.core.jobs.worker import run_in_subprocess
from keyatlas.features.verification.batch import get_ineligibility_reason
from keyatlas.features.verification.context import VerificationContext
from keyatlas.features.verification.user_state import build_profiles, to_thresholds
from keyatlas.features.visualisation.map.drift import DriftSegment, compute_drift
from keyatlas.features.visualisation.map.jobs import project_close_up
from keyatlas.features.visualisation.map.schemas import Cluster, MapPoint, Position
from model.arrays import Floats
from model.enrolment import MIN_ENROLMENT_ATTEMPTS
from model.mapping.outline import compute_outline
from model.mapping.radial import build_circle, compute_radial_layout
from model.profile import score
from model.progress import Progress
from model.verdict import Verdict
from store import attempts, profile_log
from store.activity import sample_logins
from store.attempts import Login
from store.database import Cursor

MAX_GENUINE_ATTEMPTS = 200
MAX_IMPOSTOR_ATTEMPTS = 400
MAX_IMPOSTOR_USERS = 50
MAX_LOGINS = 60
MAX_DRIFT_LOGINS = 1000


@dataclass(frozen=True)
class CloseUp:
    """The same attempts in two layouts: `tsne_points` and `radial_points`.

    A login's point id is its seq. The counts say how many attempts of each kind are drawn, and how
    many of those the current profile accepts.
    """

    user_id: str
    tsne_points: list[MapPoint]
    silhouette: float
    radial_points: list[MapPoint]
    accepted_disc: Cluster
    uncertain_disc: Cluster
    accept_up_to: float
    flag_above: float
    genuine_count: int
    genuine_accepted_count: int
    impostor_count: int
    impostor_accepted_count: int
    impostors_are_synthetic: bool
    login_count: int
    outline: Cluster
    drift: list[DriftSegment]


def build_close_up(context: VerificationContext, user_id: str, progress: Progress) -> CloseUp:
    """Return the close-up of `user_id`. Raise `ConflictError` if the user has no profile."""
    progress("Gathering attempts", 0.1)
    state_cache, config = context.get_state_cache(), context.config
    model, thresholds = state_cache.model, config.thresholds
    with context.database.read() as cursor:
        samples = profile_log.load_profile_samples(cursor, config.password_version, [user_id])
        impostor_samples = _sample_impostor_attempts(context, cursor, user_id)
        latest = attempts.list_latest_scored_logins(cursor, [user_id], MAX_LOGINS)
        _, accepted = sample_logins(cursor, MAX_DRIFT_LOGINS, [Verdict.ACCEPTED], user_id=user_id)
    enrolled = samples.take(np.flatnonzero(~samples.learned))
    profile = build_profiles(model, samples).get(user_id)
    if profile is None:
        raise ConflictError(
            f"A close-up needs {MIN_ENROLMENT_ATTEMPTS} enrolment attempts, and this person has "
            f"{len(enrolled.seq)}. The People page shows their progress."
        )
    flag_above = to_thresholds(thresholds).compute_flag_threshold(profile.maturity)
    # Keep only logins that are consistent with the current thresholds and profile maturity. Any
    # other could be drawn on the wrong side of the threshold circles.
    logins = [
        login
        for login in _filter_complete(latest, config.password_version, model.key_count)
        if login.decision.thresholds_version == thresholds.version
        and (login.decision.verdict == Verdict.FLAGGED)
        == ((login.decision.judged_score or 0.0) > flag_above)
    ]
    is_login = np.isin(samples.seq, [login.attempt.seq for login in logins])
    genuine = model.encode(samples.keys_ms[~is_login][-MAX_GENUINE_ATTEMPTS:])
    impostor = (
        model.encode(impostor_samples.keys_ms)
        if len(impostor_samples.seq)
        else model.cohort[:MAX_IMPOSTOR_ATTEMPTS]
    )
    impostor_names = [config.names[other] for other in impostor_samples.user_id.tolist()]
    genuine_risks, impostor_risks = score(model, profile, genuine), score(model, profile, impostor)

    embeddings = [impostor.embedding, genuine.embedding]
    if logins:
        embeddings.append(
            model.encode(np.array([login.attempt.keys_ms for login in logins])).embedding
        )
    login_risks = [login.decision.judged_score or 0.0 for login in logins]
    points = [
        *(
            _build_point(
                f"other-{index}",
                "other",
                impostor_names[index] if impostor_names else "A synthetic typist",
                risk,
            )
            for index, risk in enumerate(impostor_risks)
        ),
        *(
            _build_point(f"own-{index}", "own", "In the profile", risk)
            for index, risk in enumerate(genuine_risks)
        ),
        *(
            _build_point(
                login.attempt.seq, login.decision.verdict, f"Login, {login.decision.verdict}", risk
            )
            for login, risk in zip(logins, login_risks, strict=True)
        ),
    ]
    all_embeddings = np.vstack(embeddings)
    scores = np.concatenate([impostor_risks, genuine_risks, login_risks])

    progress("Projecting the attempts", 0.4)
    layout, silhouette = run_in_subprocess(
        project_close_up,
        all_embeddings,
        np.repeat([False, True], [len(impostor), len(genuine)]),
        progress=progress,
        background=context.serving,
        cancelled=context.closing,
    )
    outline = compute_outline(
        model, profile, model.encode(samples.keys_ms[-MAX_GENUINE_ATTEMPTS:]), thresholds.accept
    )
    x, y = outline.centre.tolist()
    return CloseUp(
        user_id=user_id,
        tsne_points=_set_positions(points, layout),
        silhouette=silhouette,
        radial_points=_set_positions(
            points, compute_radial_layout(all_embeddings, scores, genuine.embedding.mean(axis=0))
        ),
        accepted_disc=_build_disc(Verdict.ACCEPTED, thresholds.accept),
        uncertain_disc=_build_disc(Verdict.UNCERTAIN, flag_above),
        accept_up_to=thresholds.accept,
        flag_above=flag_above,
        genuine_count=len(genuine),
        genuine_accepted_count=int(np.count_nonzero(genuine_risks <= thresholds.accept)),
        impostor_count=len(impostor),
        impostor_accepted_count=int(np.count_nonzero(impostor_risks <= thresholds.accept)),
        impostors_are_synthetic=not impostor_names,
        login_count=len(logins),
        outline=Cluster(user_id, None, (x, y), [_to_polygon(part) for part in outline.polygons]),
        drift=compute_drift(
            model,
            profile,
            enrolled,
            _filter_complete(accepted, config.password_version, model.key_count),
        ),
    )


def _sample_impostor_attempts(
    context: VerificationContext, cursor: Cursor, user_id: str
) -> profile_log.ProfileSamples:
    """Return a sample of other users' enrolment, deterministic for a given set of users."""
    config, rng = context.config, np.random.default_rng(0)
    candidate_ids = [
        user.id
        for user in config.users.values()
        if user.id != user_id and not get_ineligibility_reason(user)
    ]
    user_ids = [
        candidate_ids[index] for index in rng.permutation(len(candidate_ids))[:MAX_IMPOSTOR_USERS]
    ]
    samples = profile_log.load_profile_samples(
        cursor, config.password_version, user_ids, enrolment_only=True
    )
    return samples.take(rng.permutation(len(samples.seq))[:MAX_IMPOSTOR_ATTEMPTS])


def _filter_complete(logins: Sequence[Login], password_version: int, key_count: int) -> list[Login]:
    return [login for login in logins if login.attempt.is_complete(password_version, key_count)]


def _build_point(point_id: str | int, kind: str, label: str, risk: float) -> MapPoint:
    return MapPoint(point_id, 0, 0, kind, label=f"{label}: score {risk:.0f}")  # type: ignore[arg-type]


def _build_disc(verdict: Verdict, radius: float) -> Cluster:
    return Cluster(verdict, None, (0, 0), [_to_polygon(build_circle(radius))], colour=verdict)


def _to_polygon(vertices: Floats) -> list[Position]:
    return [(x, y) for x, y in vertices.round(3).tolist()]


def _set_positions(points: Sequence[MapPoint], positions: Floats) -> list[MapPoint]:
    pairs = zip(points, positions.tolist(), strict=True)
    return [replace(point, x=x, y=y) for point, (x, y) in pairs]
