"""Explains one login attempt's verdict.

Timings are compared with the attempts that the profile held at decision time, so the explanation
survives deletion of the model.
"""

import math
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from keyatlas.core.errors import KeyatlasError
from keyatlas.core.permissions import STAFF, Actor, operation
from keyatlas.features.verification.credential_state import CredentialHistory
from keyatlas.features.verification.login_view import LoginView, get_login
from keyatlas.features.verification.reasons import REASON_DESCRIPTIONS, SPOOFING_REASONS
from keyatlas.features.verification.state_cache import UserStateCache
from keyatlas.features.verification.timing_comparison import (
    Timing,
    compare_timings,
    describe_timings,
)
from keyatlas.features.verification.user_state import (
    append_imputed_return,
    build_profiles,
    to_thresholds,
)
from keyatlas.features.visualisation.context import VisualisationContext
from model.arrays import Floats
from model.bundle import Model
from model.features import compute_durations
from model.maturity import compute_maturity
from model.profile import score
from model.risk import fmr_to_risk
from model.verdict import Verdict
from store import activity, attempts, configuration, profile_log
from store.attempts import Login
from store.database import Cursor
from store.profile_log import ProfileSamples

MAX_REFERENCE_ATTEMPTS = 100
HISTORY_LENGTH = 20
MAX_IDENTIFICATION_CANDIDATES = 40
# The expected number of chance matches in 1:N identification. The per-comparison FMR is this
# divided by N.
EXPECTED_FALSE_MATCHES = 0.2
PROFILE_TIMEOUT_S = 2.0

HEADLINES: dict[str, str] = {
    Verdict.ACCEPTED: "Accepted",
    Verdict.UNCERTAIN: "Uncertain",
    Verdict.FLAGGED: "Flagged",
    Verdict.UNSCORED: "Not scored",
}
FALSE_NEIGHBOUR_NOTE = (
    "A false neighbour: the map draws it inside the claimed outline, but a flat map loses detail, "
    "and the score is what decides."
)
QUANTISATION_NOTE = (
    "The timings miss the clock ticks of this person's usual keyboard, which raised the risk a "
    "little. It may have been typed on another keyboard."
)
EARLIER_MODEL_NOTE = (
    "An earlier model judged it. The images and any resemblance are the current one's."
)
NO_IMAGES_NOTE = "There are no images, as no trained model of this password is in force now."
OWN_PASSWORD_NOTE = (
    "This person typed their own password. Its timings would hint at it, so nobody is shown them."
)
PROFILES_LOADING_NOTE = (
    "Other people's profiles are still being loaded. Look again for a resemblance."
)


@dataclass(frozen=True)
class PastLogin:
    """An earlier login that claimed the same user."""

    seq: int
    received_at: datetime
    verdict: str
    score: float | None


@dataclass(frozen=True)
class Resemblance:
    """Another enrolled user whose profile accepts the attempt."""

    user: str
    sentence: str


@dataclass(frozen=True)
class Explanation:
    """A login's verdict, with the evidence for it."""

    login: LoginView
    headline: str
    reasons: list[str]
    # Names the outlying holds and gaps. Empty if the attempt was not scored.
    sentence: str = ""
    accept_up_to: float | None = None
    flag_above: float | None = None
    timings: list[Timing] = field(default_factory=list)
    # GADF images, as rows of values from -1 to 1.
    image: list[list[float]] | None = None
    typical_image: list[list[float]] | None = None
    # The claimed user's logins before this one, oldest first.
    history: list[PastLogin] = field(default_factory=list)
    # None if the attempt names no device, or the user had no trusted device yet.
    device_is_new: bool | None = None
    resemblance: Resemblance | None = None
    false_neighbour: bool = False
    notes: list[str] = field(default_factory=list)


@operation(STAFF)
def explain_login(context: VisualisationContext, actor: Actor, seq: int) -> Explanation:
    """Return the explanation of login `seq`. Raise `NotFoundError` if there is no such login."""
    explanation = _build_explanation(context, seq)
    context.timing_access.record_logins(actor, [explanation.login])
    return explanation


def _build_explanation(context: VisualisationContext, seq: int) -> Explanation:
    with context.database.read() as cursor:
        login = get_login(cursor, seq)
        attempt, decision = login.attempt, login.decision
        explanation = Explanation(
            login=LoginView.from_login(login, context.config),
            headline=HEADLINES[decision.verdict],
            reasons=[REASON_DESCRIPTIONS.get(reason, reason) for reason in decision.reasons],
            history=_list_past_logins(cursor, login),
            device_is_new=_is_new_device(cursor, login),
        )
        if decision.credential_seq is not None:
            return _explain_own_password(cursor, explanation, login)
        if decision.thresholds_version is None or not attempt.user_id or not attempt.timings:
            return explanation
        thresholds = configuration.get_thresholds_by_version(cursor)[decision.thresholds_version]
        password = configuration.get_passwords_by_version(cursor)[attempt.password_version or 0]
        samples = profile_log.load_profile_samples(
            cursor, password.version, [attempt.user_id], position=decision.profile_position or 0
        )
    flag_above = to_thresholds(thresholds).compute_flag_threshold(
        compute_maturity(len(samples.seq), is_pretrained=decision.comparator_version is not None)
    )
    explanation = replace(explanation, accept_up_to=thresholds.accept, flag_above=flag_above)
    keys_ms, reference_keys_ms = attempt.keys_ms, samples.keys_ms[-MAX_REFERENCE_ATTEMPTS:]
    if not len(reference_keys_ms):
        return explanation
    timings = compare_timings(keys_ms, reference_keys_ms, password)
    explanation = replace(explanation, timings=timings, sentence=describe_timings(timings))
    return _add_model_details(context, explanation, login, keys_ms, samples)


def _explain_own_password(cursor: Cursor, explanation: Explanation, login: Login) -> Explanation:
    """Return `explanation` with the thresholds and relative totals, and no timing."""
    decision = login.decision
    if decision.thresholds_version is None:
        return explanation
    thresholds = configuration.get_thresholds_by_version(cursor)[decision.thresholds_version]
    history = CredentialHistory.load(cursor, decision.user_id or "", decision.credential_seq or 0)
    position = decision.profile_position or 0
    maturity = compute_maturity(len(history.list_members(position)), is_pretrained=True)
    sentence = ""
    if totals := history.compute_relative_totals(decision.seq, position):
        duration, hold = map(_describe_difference, totals)
        sentence = f"In total, typing took {duration}, and the keys were held {hold}."
    return replace(
        explanation,
        sentence=sentence,
        accept_up_to=thresholds.accept,
        flag_above=to_thresholds(thresholds).compute_flag_threshold(maturity),
        notes=[OWN_PASSWORD_NOTE],
    )


def _describe_difference(percent: int) -> str:
    if percent == 0:
        return "as long as usual"
    return f"{abs(percent)}% {'longer' if percent > 0 else 'less'} than usual"


def _list_past_logins(cursor: Cursor, login: Login) -> list[PastLogin]:
    user_id, seq = login.attempt.user_id, login.attempt.seq
    if user_id is None:
        return []
    return [
        PastLogin(
            each.attempt.seq,
            each.attempt.received_at,
            each.decision.verdict,
            each.decision.judged_score,
        )
        for each in attempts.list_latest_logins(
            cursor, HISTORY_LENGTH, user_id=user_id, before_seq=seq
        )
    ][::-1]


def _is_new_device(cursor: Cursor, login: Login) -> bool | None:
    attempt = login.attempt
    if not attempt.device or attempt.user_id is None:
        return None
    trusted = activity.get_trusted_devices(cursor, attempt.user_id, attempt.seq)
    return attempt.device not in trusted if trusted else None


def _add_model_details(
    context: VisualisationContext,
    explanation: Explanation,
    login: Login,
    keys_ms: Floats,
    samples: ProfileSamples,
) -> Explanation:
    """Return `explanation` with the images, resemblance and notes that need the current model."""
    decision = login.decision
    try:
        state_cache = context.get_state_cache()
    except KeyatlasError:
        return replace(explanation, notes=[NO_IMAGES_NOTE])
    if state_cache.version.password_version != login.attempt.password_version:
        return replace(explanation, notes=[NO_IMAGES_NOTE])
    reference_keys_ms = samples.keys_ms[-MAX_REFERENCE_ATTEMPTS:]
    if len(keys_ms) < state_cache.model.key_count:
        keys_ms = append_imputed_return(keys_ms, reference_keys_ms)
    images = state_cache.model.compute_images(
        np.concatenate([keys_ms[None], reference_keys_ms])
    ).astype(np.float64)
    is_doubtful = decision.verdict != Verdict.ACCEPTED
    should_identify = is_doubtful and not SPOOFING_REASONS.intersection(decision.reasons)
    outlines_complete = not should_identify or context.outlines.wait_until_complete(
        PROFILE_TIMEOUT_S
    )
    false_neighbour = context.outlines.is_false_neighbour(decision)
    notes = {
        QUANTISATION_NOTE: _has_quantisation_mismatch(state_cache.model, samples, keys_ms),
        FALSE_NEIGHBOUR_NOTE: false_neighbour,
        EARLIER_MODEL_NOTE: decision.model_id != state_cache.version.id,
        PROFILES_LOADING_NOTE: not outlines_complete,
    }
    return replace(
        explanation,
        image=images[0].round(3).tolist(),
        typical_image=np.median(images[1:], axis=0).round(3).tolist(),
        resemblance=_find_resemblance(context, state_cache, login, keys_ms)
        if should_identify and outlines_complete
        else None,
        false_neighbour=false_neighbour,
        notes=[note for note, applies in notes.items() if applies],
    )


def _has_quantisation_mismatch(model: Model, samples: ProfileSamples, keys_ms: Floats) -> bool:
    return any(
        profile.quantisation
        and profile.quantisation.compute_penalty(compute_durations(keys_ms[None]))[0] > 0
        for profile in build_profiles(model, samples).values()
    )


def _find_resemblance(
    context: VisualisationContext, state_cache: UserStateCache, login: Login, keys_ms: Floats
) -> Resemblance | None:
    """Return the best other user whose profile accepts the attempt at the 1:N threshold, if any."""
    config, model = context.config, state_cache.model
    candidates = context.outlines.get_user_outlines()
    candidates.pop(login.attempt.user_id or "", None)
    if not candidates:
        return None
    encoded = model.encode(keys_ms[None])
    [position] = model.project(encoded).tolist()
    nearest = sorted(
        candidates, key=lambda key: math.dist(candidates[key].cluster.centre, position)
    )
    with context.database.read() as cursor:
        profiles = state_cache.get_profiles(cursor, nearest[:MAX_IDENTIFICATION_CANDIDATES])
    risks = [(float(score(model, each, encoded)[0]), key) for key, each in profiles.items()]
    risk, user_id = min(risks, default=(math.inf, ""))
    threshold = min(config.thresholds.accept, fmr_to_risk(EXPECTED_FALSE_MATCHES / len(candidates)))
    name = config.names.get(user_id)
    if name is None or risk > threshold or risk >= (login.decision.score or 0.0):
        return None
    return Resemblance(
        name,
        f"Of the enrolled people, the rhythm most resembles {name}. "
        "This is resemblance and not identification: a stranger can type like somebody by chance.",
    )
