"""Decides when the server retrains by itself."""

import time
from datetime import timedelta

from keyatlas.core.clock import get_utc_now
from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.permissions import SERVER_ACTOR
from keyatlas.features.training.context import TrainingContext
from keyatlas.features.training.service.models import retrain_model
from keyatlas.features.verification.batch import get_ineligibility_reason
from model.enrolment import MIN_ENROLMENT_ATTEMPTS
from store.identities import Consent

# Retraining waits for enrolment to pause, so that an import or a sitting is learned once, whole.
RETRAIN_DEBOUNCE = timedelta(minutes=2)
MIN_NEW_USER_FRACTION = 0.05
MIN_ATTEMPT_GROWTH = 0.25


def is_retraining_due(context: TrainingContext) -> bool:
    """Return whether there is no model yet, or enrolment has grown enough since the latest."""
    config = context.config
    if not config.settings.retrain_automatically:
        return False
    sizes = {
        user_id: size
        for user_id, size in context.enrolment_counts.get_sizes().items()
        if size.enrolled >= MIN_ENROLMENT_ATTEMPTS
        and not get_ineligibility_reason(config.users.get(user_id))
    }
    if not sizes:
        return False
    now = get_utc_now()
    is_idle = all(
        now - (size.last_enrolled_at or now) > RETRAIN_DEBOUNCE for size in sizes.values()
    )
    if config.model is None:
        # A user who consented is enrolling in person, and is waiting to see the map.
        return is_idle or any(config.users[key].consent == Consent.GIVEN for key in sizes)
    # Even if it was refused or rolled back, since the same data would only reproduce it.
    latest = next(
        version
        for version in reversed(config.tables.models)
        if version.password_version == config.password_version
    )
    new_user_fraction = len(sizes.keys() - latest.trained_on) / len(sizes)
    growth = sum(size.enrolled for size in sizes.values()) / latest.attempt_count - 1
    return is_idle and (new_user_fraction >= MIN_NEW_USER_FRACTION or growth >= MIN_ATTEMPT_GROWTH)


def retrain_if_due(context: TrainingContext) -> None:
    """Retrain if `is_retraining_due`. The new model is refused if it is clearly worse."""
    with context.training_lock:
        if is_retraining_due(context):
            retrain_model(context, SERVER_ACTOR, only_if_as_good=True)


class RetrainingTrigger:
    """Calls `retrain_if_due` twice per debounce period, or on each change if there is no model."""

    def __init__(self) -> None:
        self._checked_config: ConfigSnapshot | None = None
        self._checked_at_s = 0.0

    def __call__(self, context: TrainingContext) -> None:
        config = context.config
        needs_first_model = config is not self._checked_config and not config.model
        elapsed_s = time.monotonic() - self._checked_at_s
        if needs_first_model or elapsed_s > RETRAIN_DEBOUNCE.total_seconds() / 2:
            self._checked_config, self._checked_at_s = config, time.monotonic()
            retrain_if_due(context)
