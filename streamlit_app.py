"""The entry point: `keyatlas serve` runs it, and so does `streamlit run streamlit_app.py`."""

import streamlit as st

from dashboard.navigation import APP_OPTIONS, show_dashboard

app = st.App(show_dashboard, **APP_OPTIONS)
