"""Provisioning of a demo's data directory. Each step is idempotent, so it can be interrupted."""

from collections.abc import Callable

from keyatlas.application import Application
from keyatlas.cli.demo.dataset import DemoDataset
from keyatlas.cli.demo.own_passwords import KEY_COUNTS_BY_NAME
from keyatlas.core.demo_marker import DemoState, Scoreboard
from keyatlas.core.errors import ConflictError
from keyatlas.core.permissions import CLI_ACTOR, Role
from keyatlas.core.settings import Settings
from keyatlas.features.auth.service.accounts import create_account, create_account_link
from keyatlas.features.auth.service.tokens import create_token, list_tokens, revoke_token
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.enrolment.service.importing import import_attempts
from keyatlas.features.privacy.service.consent import record_login_consent
from keyatlas.features.training.service.models import load_trainable_enrolment, retrain_model
from model.progress import Progress

ACCOUNT_NAME = "demo"
TOKEN_LABEL = "demo sender"
# Simulated typists give no accuracy figure, so a quick start is worth more than a full training.
SIMULATED_EFFORT = 0.5


def provision_demo(
    context: Application, dataset: DemoDataset, notify: Callable[[str], None], progress: Progress
) -> None:
    """Enrol `dataset` and train a model, unless that has been done.

    Raise `ConflictError` if the data directory holds real data or a demo of another dataset.
    """
    marker = context.demo
    state = marker.state
    if state is None or not (state.user_ids or context.config.users):
        state = _create_initial_state(context, dataset)
    if state.source != dataset.source:
        raise ConflictError(
            f"The data directory {context.data_directory.path} holds a demo of other data. "
            "Choose another with --home, or delete it."
        )
    if not state.user_ids:
        marker.save(state)
        marker.save(_enrol_dataset(context, dataset, state, notify))
    if context.config.model is None and len(load_trainable_enrolment(context).person):
        retrain_model(context, CLI_ACTOR, progress=progress)


def create_sign_in_link(context: Application) -> str:
    """Return the path of a one-time sign-in link, creating the demo account if needed."""
    if context.config.find_account(ACCOUNT_NAME):
        return create_account_link(context, CLI_ACTOR, ACCOUNT_NAME)
    return create_account(context, CLI_ACTOR, ACCOUNT_NAME, Role.ADMIN)


def rotate_sender_token(context: Application) -> str:
    """Revoke the previous sender tokens and return a new one, as only digests are stored."""
    for token in list_tokens(context, CLI_ACTOR):
        if token.label == TOKEN_LABEL and not token.revoked_at:
            revoke_token(context, CLI_ACTOR, token.id)
    return create_token(context, CLI_ACTOR, Role.APPLICATION, TOKEN_LABEL)


def _create_initial_state(context: Application, dataset: DemoDataset) -> DemoState:
    config = context.config
    if config.users or config.accounts or config.password or context.last_login_seq:
        raise ConflictError(
            f"The data directory {context.data_directory.path} has data that is not a demo's, "
            "and was not modified. Without --home, the demo uses its own directory."
        )
    return DemoState(source=dataset.source, scoreboard=Scoreboard(simulated=dataset.is_simulated))


def _enrol_dataset(
    context: Application, dataset: DemoDataset, state: DemoState, notify: Callable[[str], None]
) -> DemoState:
    # A second import adds what the first did not, but would restore users erased since.
    if not context.config.tables.erasures:
        if (
            dataset.is_simulated
            and context.config.settings.training_effort == Settings().training_effort
        ):
            change_settings(context, CLI_ACTOR, {"training_effort": SIMULATED_EFFORT})
        imported = import_attempts(context, CLI_ACTOR, dataset.enrolment)
        noun = "simulated typists" if dataset.is_simulated else "people"
        impostor_count = len(dataset.subjects) - imported.people
        notify(
            f"Enrolled {imported.people} {noun} "
            f"with {imported.added:,} attempts. {impostor_count} more act only as "
            "impostors, whom training never sees."
        )
        if dataset.is_simulated:
            state = _add_own_password_users(context, state, notify)
    users = [
        subject.name and context.config.find_user(subject.name) for subject in dataset.subjects
    ]
    user_ids = [user.id if user else None for user in users]
    return state.model_copy(update={"user_ids": user_ids, "rows_sent": [0] * len(users)})


def _add_own_password_users(
    context: Application, state: DemoState, notify: Callable[[str], None]
) -> DemoState:
    for name in KEY_COUNTS_BY_NAME:
        record_login_consent(context, CLI_ACTOR, name, given=True)
    notify(f"{len(KEY_COUNTS_BY_NAME)} others type their own passwords, and enrol as they log in.")
    user_ids = [context.config.get_user(name).id for name in KEY_COUNTS_BY_NAME]
    return state.model_copy(update={"own_password_user_ids": user_ids})
