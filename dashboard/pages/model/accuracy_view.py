"""The Model page's section on the latest holdout assessment."""

from typing import Any

import streamlit as st

from dashboard.actions import show_action_button
from dashboard.components.downloads import bind_download
from dashboard.components.job_view import show_job_status
from dashboard.session import can_run, run_operation
from dashboard.text import escape_markdown, format_local_time
from keyatlas.core.formatting import (
    Unit,
    format_count,
    format_interval,
    format_number,
    format_target_rate,
)
from keyatlas.features.training.schemas import AssessmentReport
from keyatlas.features.training.service.assessment import (
    export_assessment,
    get_assessment_status,
    get_latest_assessment,
    start_assessment,
)

EXAMPLE_LOGINS_PER_WEEK = 1000
RATE_LABELS = {
    "fmr": "Strangers accepted",
    "insider_fmr": "Colleagues accepted",
    "fnmr": "Owner not accepted",
    "flagged": "Owner flagged",
    "eer": "Equal error rate",
}


def show_accuracy() -> None:
    """Show the latest assessment, with controls to run and download one."""
    st.header("How good is it on my people?", anchor=False)
    report = run_operation(get_latest_assessment)
    if report:
        _show_rates(report)
    else:
        prompt = "Measure it" if can_run(start_assessment) else "An administrator can measure it"
        st.info(
            f"Not measured yet. {prompt} on attempts that are held out of a trial training. That "
            "takes about as long as two trainings, and leaves the model in force alone."
        )
    with st.container(horizontal=True):
        label = "Measure again" if report else "Measure now"
        if can_run(start_assessment):
            show_action_button(label, _start_assessment, type="secondary" if report else "primary")
        if report:
            st.download_button(
                "Download the report",
                bind_download(export_assessment),
                "keyatlas-report.html",
                on_click="ignore",
                icon=":material/download:",
            )
    show_job_status(get_assessment_status)
    if report:
        _show_users(report)


def _show_rates(report: AssessmentReport) -> None:
    assessment, overall = report.assessment, report.assessment.overall
    if report.simulated:
        st.warning(
            "**Simulated typing: these figures are no measure of accuracy.** They show what this "
            "page looks like, and say nothing about real people.",
            icon=":material/science:",
        )
    if report.outdated:
        st.warning(f"Out of date: {report.outdated} Measure again.", icon=":material/history:")
    logins = report.logins_per_week or EXAMPLE_LOGINS_PER_WEEK
    flags_label = (
        "False flags each week" if report.logins_per_week else "False flags in 1,000 logins"
    )
    flags_caption = (
        f"At your {logins:,.0f} logins a week." if report.logins_per_week else "Alarms to review."
    )
    cards: list[tuple[str, Any, Unit, str]] = [
        (
            RATE_LABELS["fmr"],
            overall.fmr,
            "share",
            f"{format_target_rate(assessment.false_match_rate)} asked for.",
        ),
        ("Owners not accepted", overall.fnmr, "share", "Asked to type again, or flagged."),
        (flags_label, assessment.estimate_false_flags(logins), "count", flags_caption),
        (RATE_LABELS["eer"], overall.eer, "share", "Lower is better."),
    ]
    columns = st.columns(len(cards), border=True)
    for column, (label, estimate, unit, caption) in zip(columns, cards, strict=True):
        value = format_number(estimate.value, unit) if estimate else "not measured"
        column.metric(label + " (simulated)" * report.simulated, value)
        interval = format_interval(estimate, unit) if estimate else ""
        column.caption(f"95% interval: {interval}.  \n{caption}" if interval else caption)
    st.caption(
        f"Measured {format_local_time(report.made_at)} on "
        f"{format_count(overall.genuine_attempts, 'held-out enrolment attempt')}. "
        "Real logins vary more than enrolment, so expect more false flags. "
        f"{escape_markdown(' '.join(assessment.notes))}"
    )


def _show_users(report: AssessmentReport) -> None:
    st.subheader("Who is poorly protected?", anchor=False)
    people = report.assessment.people
    if poorly_protected := [user for user in people if user.poorly_protected]:
        st.dataframe(
            [
                {"Person": report.names[user.person], "Why, and what to do": user.cause}
                for user in poorly_protected
            ],
            row_height=56,
            column_config={"Person": st.column_config.TextColumn(width="small")},
        )
    else:
        st.write("Nobody was found to be. With few attempts, only a large weakness can show.")
    with st.expander(f"All {format_count(len(people), 'person', 'people')}"):
        st.dataframe(
            [
                {
                    "Person": report.names[user.person],
                    "Repetitions": user.repetitions,
                    **{
                        title: _get_percentage(user.rates, name)
                        for name, title in RATE_LABELS.items()
                    },
                }
                for user in people
            ],
            placeholder="not measured",
            column_config={
                title: st.column_config.NumberColumn(format="%.1f%%")
                for title in RATE_LABELS.values()
            },
        )


def _get_percentage(rates: object, name: str) -> float | None:
    estimate = getattr(rates, name, None)
    return 100 * estimate.value if estimate else None


def _start_assessment() -> str:
    run_operation(start_assessment)
    return "The measurement was started."
