"""The tab that parses uploaded files of timings, previews them and imports them."""

import streamlit as st

from dashboard.actions import ActionResult, show_action_button
from dashboard.session import run_operation, show_errors
from dashboard.text import escape_markdown
from keyatlas.features.enrolment.service.importing import import_attempts
from keyatlas.features.enrolment.service.uploads import ReadingOptions, Upload, read_upload

MAX_DISPLAYED_FAULTS = 1000
_IMPORT_COUNT_KEY = "people_imports"
_UPLOAD_KEY = "people_upload"


def show_upload() -> None:
    """Render the uploader, and the preview and Import button for the uploaded files."""
    st.write(
        "Add timings that were recorded elsewhere, as CSV, TSV, text, Excel or Parquet. "
        "You answer for the consent of the people in them."
    )
    # A new widget key is the only way to make Streamlit release the uploaded files.
    import_count = st.session_state.get(_IMPORT_COUNT_KEY, 0)
    files = st.file_uploader(
        "Files of timings", accept_multiple_files=True, key=f"files-{import_count}"
    )
    if not files:
        st.session_state.pop(_UPLOAD_KEY, None)
        return
    preview = st.container()
    options = _prompt_reading_options()
    with preview, show_errors():
        cache_key = ([file.file_id for file in files], options)
        if st.session_state.get(_UPLOAD_KEY, [None])[0] != cache_key:
            with st.spinner("Reading"):
                contents = [(file.name, file.getvalue()) for file in files]
                st.session_state[_UPLOAD_KEY] = (
                    cache_key,
                    run_operation(read_upload, contents, options),
                )
        upload = st.session_state[_UPLOAD_KEY][1]
        _show_preview(upload)

        def release_files() -> None:
            st.session_state[_IMPORT_COUNT_KEY] = import_count + 1
            st.session_state.pop(_UPLOAD_KEY, None)

        def import_files() -> ActionResult:
            result = run_operation(import_attempts, upload.table)
            sentences = [*result.describe(), "To train on them now, use the Model page."]
            return ActionResult(" ".join(sentences), on_success=release_files)

        show_action_button("Import them", import_files, progress_text="Importing", type="primary")


def _prompt_reading_options() -> ReadingOptions:
    st.caption("If a message above asks for an option, choose it here.")
    unit, decimal, encoding, column, user = st.columns(5)
    placeholder = "From the file"
    return ReadingOptions(
        unit=unit.selectbox("Unit `--unit`", ("s", "ms"), None, placeholder=placeholder),
        decimal=decimal.selectbox(
            "Decimal mark `--decimal`", ("point", "comma"), None, placeholder=placeholder
        ),
        encoding=encoding.text_input("Encoding `--encoding`", placeholder="UTF-8").strip() or None,
        user_column=column.text_input("Names `--user-column`", placeholder=placeholder).strip()
        or None,
        user=user.text_input("One typist `--user`", placeholder=placeholder).strip() or None,
    )


def _show_preview(upload: Upload) -> None:
    st.markdown(f"**{upload.summary}**")
    st.markdown("\n".join(f"- {escape_markdown(note)}" for note in upload.table.notes))
    if faults := upload.table.faults:
        truncation_note = f" The first {MAX_DISPLAYED_FAULTS:,} are listed." * (
            len(faults) > MAX_DISPLAYED_FAULTS
        )
        st.warning(
            f"Rows that cannot be used, and will be left out: {len(faults):,}.{truncation_note}",
            icon=":material/warning:",
        )
        st.dataframe(
            [
                {"File": fault.file, "Line": fault.line, "Fault": fault.message}
                for fault in faults[:MAX_DISPLAYED_FAULTS]
            ],
            hide_index=True,
        )
