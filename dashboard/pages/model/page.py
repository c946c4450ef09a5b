"""The Model page: accuracy on the deployment's users, model versions, and training trails."""

import streamlit as st

from dashboard.actions import show_action_button
from dashboard.components.job_view import show_job_status
from dashboard.pages.model.accuracy_view import show_accuracy
from dashboard.pages.model.training_trails import show_training_trails
from dashboard.session import can_run, run_operation, show_errors
from dashboard.text import escape_markdown, format_local_time
from keyatlas.core.formatting import format_count
from keyatlas.features.configuration.service.settings import read_configuration
from keyatlas.features.training.schemas import ModelSummary
from keyatlas.features.training.service.models import (
    get_retraining_status,
    list_models,
    roll_back_model,
    start_retraining,
)

STATE_LABELS = {
    "current": "in force",
    "former": "kept",
    "refused": "refused by the check",
    "deleted": "deleted",
}


def show_page() -> None:
    st.title("Model")
    with show_errors():
        show_accuracy()
    st.divider()
    _show_versions()
    st.divider()
    show_training_trails()


def _show_versions() -> None:
    st.header("Which model is in force?", anchor=False)
    models = run_operation(list_models)
    if current := next((model for model in models if model.state == "current"), None):
        st.write(
            f"**Model {current.number}**, trained {format_local_time(current.created_at)} on "
            f"{format_count(current.attempts, 'attempt')} by "
            f"{format_count(current.people, 'person', 'people')}."
        )
    else:
        st.info(
            "No model has been trained yet. The pretrained comparator scores everyone with five "
            "enrolment attempts. Training lowers the error rates and draws the map."
        )
    if run_operation(read_configuration).settings.retrain_automatically:
        st.caption(
            "The server retrains by itself when enough enrolment has changed. New people are "
            "protected before that."
        )
    if can_run(start_retraining):
        _show_controls([model.number for model in models if model.can_roll_back_to])
    result = show_job_status(get_retraining_status).result
    if result and models and result.number == models[0].number:
        _show_outcome(models[0])
    if models:
        st.dataframe([_build_row(model) for model in models])


def _show_controls(rollback_numbers: list[int]) -> None:
    training_column, rollback_column = st.columns(2, border=True)
    with training_column:
        only_if_as_good = st.checkbox(
            "Keep the present model if the new one is clearly worse", value=True
        )
        show_action_button("Retrain now", lambda: _start_retraining(only_if_as_good))
        st.caption("Logins go on being scored meanwhile.")
    with rollback_column, show_errors():
        if not rollback_numbers:
            st.write("There is no earlier model to go back to.")
            return
        with st.container(horizontal=True, vertical_alignment="bottom"):
            number = st.selectbox(
                "An earlier model", rollback_numbers, format_func="Model {}".format
            )
            show_action_button("Roll back to it", lambda: _roll_back(number), key=str(number))


def _start_retraining(only_if_as_good: bool) -> str:
    run_operation(start_retraining, only_if_as_good=only_if_as_good)
    return "Retraining was started."


def _roll_back(number: int) -> str:
    run_operation(roll_back_model, number)
    return f"Rolled back to model {number}."


def _show_outcome(model: ModelSummary) -> None:
    if model.state == "current":
        st.success(
            f"Model {model.number} is trained. {escape_markdown(model.note)}",
            icon=":material/check:",
        )
    elif model.state == "refused":
        st.warning(
            f"Model {model.number} was refused. {escape_markdown(model.note)}",
            icon=":material/block:",
        )


def _build_row(model: ModelSummary) -> dict[str, object]:
    return {
        "Model": model.number,
        "State": STATE_LABELS[model.state],
        "Trained": format_local_time(model.created_at),
        "People": model.people,
        "Attempts": model.attempts,
        "Check against the one before (no measure of accuracy)": model.note or "not checked",
    }
