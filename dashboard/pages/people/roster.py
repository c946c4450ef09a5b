"""The table of all users, and the selection of one."""

from collections import Counter
from collections.abc import Sequence

import streamlit as st

from dashboard.components.linked_user import resolve_linked_user
from dashboard.pages.people.user_detail import show_user_detail
from dashboard.text import escape_markdown, get_viewer_timezone
from keyatlas.core.names import format_name_list
from keyatlas.features.enrolment.service.roster import Person, Stage

_SELECTION_KEY = "people_person"
_TABLE_KEY = "people_table"


def show_roster(people: Sequence[Person]) -> None:
    """Render the totals, the table of `people`, and the details of the selected user."""
    if not people:
        st.info("Nobody has been invited yet. An administrator can do that on this page.")
        return
    _show_totals(people)
    names = [person.name for person in people]
    table_column, detail_column = st.columns([5, 4], gap="large")
    with detail_column:
        name = _select_person(names)
    with table_column:
        _show_table(people, names, name)
    if name:
        with detail_column:
            show_user_detail(name)


def _select_person(names: Sequence[str]) -> str | None:
    """Render the Person box and return its value, which the URL holds as `?user=`."""
    if _SELECTION_KEY not in st.session_state:
        st.session_state[_SELECTION_KEY] = resolve_linked_user(names, "is not in this list")
    name = st.selectbox(
        "Person", names, index=None, key=_SELECTION_KEY, placeholder="Type a name, or tick a row"
    )
    if name != st.query_params.get("user"):
        st.query_params.from_dict({"user": name} if name else {})
    return name


def _show_totals(people: Sequence[Person]) -> None:
    counts = Counter(person.stage for person in people)
    other_counts = [
        f"{counts[stage]:,} {stage}"
        for stage in Stage
        if stage != Stage.PROTECTED and counts[stage]
    ]
    protected = f"**{counts[Stage.PROTECTED]:,} of {len(people):,} protected**"
    st.markdown(" · ".join([protected, *other_counts]))
    if blocked_names := [person.name for person in people if person.stuck]:
        st.warning(
            "Entries unlike the earlier ones blocked the links of: "
            f"{escape_markdown(format_name_list(blocked_names))}. "
            "Somebody else may hold them. Ask each person, and make a new link. If they changed "
            "keyboard, then allow a top-up.",
            icon=":material/warning:",
        )
    if unconfirmed_names := [person.name for person in people if person.awaits_confirmation]:
        st.info(
            "Confirm that the right person typed: "
            f"{escape_markdown(format_name_list(unconfirmed_names))}.",
            icon=":material/how_to_reg:",
        )


def _show_table(people: Sequence[Person], names: Sequence[str], selected_name: str | None) -> None:
    """Render the table with `selected_name` selected. Selecting a row sets the Person box."""
    # A new widget key resets the row selection when the box or the list of names has changed.
    revision, rendered_with = st.session_state.get(_TABLE_KEY, (0, None))
    if rendered_with != (names, selected_name):
        revision += 1
        st.session_state[_TABLE_KEY] = (revision, (names, selected_name))
    key = f"{_TABLE_KEY}-{revision}"

    def on_select() -> None:
        rows = st.session_state[key]["selection"]["rows"]
        row_name = names[rows[0]] if rows else None
        st.session_state.update(
            {_SELECTION_KEY: row_name, _TABLE_KEY: (revision, (names, row_name))}
        )

    timezone = get_viewer_timezone()
    st.dataframe(
        {
            "Name": names,
            "State": [str(person.stage) for person in people],
            "Enrolment": [min(100, 100 * person.done // person.target) for person in people],
            "Notes": [", ".join(person.notes) for person in people],
            "Profile": [person.trust.level if person.done else "" for person in people],
            "Last enrolled": [
                f"{enrolled_at.astimezone(timezone):%Y-%m-%d}" if enrolled_at else ""
                for enrolled_at in (person.last_enrolled_at for person in people)
            ],
        },
        column_config={
            "Enrolment": st.column_config.ProgressColumn(
                format="%d%%", min_value=0, max_value=100, color="blue"
            )
        },
        hide_index=True,
        height=min(38 + 35 * len(people), 600),
        key=key,
        selection_default={
            "selection": {"rows": [names.index(selected_name)] if selected_name else []}
        },
        on_select=on_select,
        selection_mode="single-row",
    )
