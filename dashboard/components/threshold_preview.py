"""The target false match rate, with a preview of its effect on last week's logins."""

import streamlit as st

from dashboard.actions import show_action_button
from dashboard.session import can_run, run_operation, show_errors
from keyatlas.core.formatting import format_count, format_target_rate
from keyatlas.features.configuration.service.settings import change_settings, read_configuration
from keyatlas.features.review.service.threshold_preview import ThresholdPreview, preview_threshold

RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1)
_ROW_LABELS = {
    "flagged": "Flagged",
    "uncertain": "Asked to type again",
    "accepted": "Accepted",
    "users_flagged": "Users with a flag",
    "impostor_tries_accepted": "Reviewed as impostor, yet accepted",
    "genuine_tries_flagged": "Reviewed as genuine, yet flagged",
}


def show_threshold_control() -> None:
    """Draw the rate's slider, the preview and, for an administrator, the apply button."""
    present = run_operation(read_configuration).false_match_rate
    rate = st.select_slider(
        "Share of strangers' attempts that may be accepted (false match rate)",
        sorted({*RATES, present}),
        present,
        format_func=format_target_rate,
    )
    st.caption("Lower keeps more strangers out, and asks owners to type again more often.")
    with show_errors():
        _show_preview(run_operation(preview_threshold, rate))
        if not can_run(change_settings):
            st.caption("Only an administrator can change it.")
        else:
            label = f"Apply {format_target_rate(rate)}"
            show_action_button(
                label, lambda: _apply_rate(rate), type="primary", disabled=rate == present
            )


def _apply_rate(rate: float) -> str:
    run_operation(change_settings, {"false_match_rate": rate})
    return f"The false match rate is now {format_target_rate(rate)}."


def _show_preview(preview: ThresholdPreview) -> None:
    if not preview.scored_count:
        st.info("No login was scored in the last 7 days, so there is nothing to try it on.")
        return
    present, proposed = vars(preview.present), vars(preview.proposed)
    table = {
        "Last 7 days": list(_ROW_LABELS.values()),
        f"At {format_target_rate(preview.present_rate)} (now)": [
            f"{present[row]:,}" for row in _ROW_LABELS
        ],
    }
    if preview.proposed_rate != preview.present_rate:
        table[f"At {format_target_rate(preview.proposed_rate)}"] = [
            f"{proposed[row]:,}" for row in _ROW_LABELS
        ]
        table["Change"] = [_format_difference(proposed[row] - present[row]) for row in _ROW_LABELS]
    st.table(table, border="horizontal", hide_index=True)
    st.caption(
        f"From the stored scores of {format_count(preview.scored_count, 'attempt')}. "
        "Who would have typed again cannot be known. "
        "A try that was uncertain for recent failures is never counted as "
        "accepted, nor one that a thin profile could not flag as flagged. "
        "Past decisions never change."
    )


def _format_difference(change: int) -> str:
    return f"{change:+,}" if change else "none"
