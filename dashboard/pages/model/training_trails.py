"""The Model page's section on how the embeddings separate, by training step and by layer."""

import streamlit as st

from dashboard.components.browser_view import show_browser_view
from dashboard.session import run_operation
from keyatlas.features.visualisation.service.training_trails import read_training_trails


def show_training_trails() -> None:
    """Show the current model's training trails, if it has any."""
    st.header("How did the clusters form?", anchor=False)
    if trails := run_operation(read_training_trails):
        show_browser_view("explore/trails", trails, key="training_trails")
    else:
        st.write("The next training records this.")
