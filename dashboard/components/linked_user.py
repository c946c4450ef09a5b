"""The `?user=` parameter of a page's URL."""

from collections.abc import Container

import streamlit as st

from dashboard.session import run_operation
from dashboard.text import escape_markdown
from keyatlas.features.verification.service.user_lookup import find_user_name


def resolve_linked_user(available_names: Container[str], unavailable_reason: str) -> str | None:
    """Return the name in `available_names` that `?user=` means, or None.

    Aliases and any letter case match, as for a login. If the parameter matches no available name,
    a warning says so. `unavailable_reason` completes it for a known user, as in "is not protected".
    """
    if not (linked_name := st.query_params.get("user")):
        return None
    name = run_operation(find_user_name, linked_name)
    if name is None:
        st.warning(f"No user is named {escape_markdown(linked_name)}.")
    elif name not in available_names:
        st.warning(f"{escape_markdown(name)} {unavailable_reason}.")
        return None
    return name
