"""The Everyone tab: all clouds, over an optional decision map layer."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from dashboard.components.map_view import show_map
from dashboard.pages.map.polling import poll_job, wait_for_outlines
from dashboard.session import run_operation
from keyatlas.features.visualisation.map.jobs import BackgroundLayers
from keyatlas.features.visualisation.map.schemas import Atlas, LayerName
from keyatlas.features.visualisation.service.map_views import prepare_layers

MAP_HEIGHT_PX = 500
LAYER_TITLES: dict[LayerName, str] = {
    "accepted": "Who would be accepted",
    "tearing": "Where the map is torn",
    "disagreement": "Network against statistic",
}
LAYER_DESCRIPTIONS: dict[LayerName, str] = {
    "accepted": "Each spot has the colour of the person as whom its typical typing would be "
    "accepted, and is fainter where fewer attempts pass. In blank space nobody would be.",
    "tearing": "The deeper the orange, the more the typing changes over a short distance. Two "
    "points with orange between them are less alike than they look.",
    "disagreement": "A score joins the network's opinion and the timing statistic's. For the "
    "likeliest person at each spot, :blue[**blue**] means that only the network would accept, "
    "and :orange[**orange**] that only the statistic would.",
}


def show_overview(atlas: Atlas, user_id: str | None, open_close_up: Callable[[str], None]) -> None:
    """Show the map with `user_id` highlighted. Clicking an outline calls `open_close_up`."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("Background", width="content")
        layer = st.pills(
            "Background",
            LAYER_TITLES,
            format_func=LAYER_TITLES.__getitem__,
            label_visibility="collapsed",
        )
    # Transient elements share one container, so that the map below is not remounted and keeps its
    # zoom.
    with st.container():
        wait_for_outlines(atlas)
        layers = poll_job(partial(run_operation, prepare_layers)) if layer else None
        if layer and layers:
            st.write(LAYER_DESCRIPTIONS[layer])
        elif not layer:
            st.write(
                "Each dot is one attempt, and similar typing lies close together. "
                "Click a cloud for that person's close-up."
            )
    selection = show_map(
        "overview",
        clusters=atlas.clusters,
        impostors=atlas.impostors,
        background=layers.images[layer] if layer and layers else None,
        highlight=user_id,
        height=MAP_HEIGHT_PX,
    )
    if layers:
        st.caption(_format_reconstruction_error(layers))
    if selection != st.session_state.get("map_clicked"):
        st.session_state.map_clicked = selection
        names = {cluster.id: cluster.label for cluster in atlas.clusters}
        if selection and (name := names.get(str(selection.id))):
            open_close_up(name)
            st.rerun()


def _format_reconstruction_error(layers: BackgroundLayers) -> str:
    return (
        "Backgrounds are estimates: a second network guesses the typing at each spot. On "
        f"{layers.attempts:,} attempts that it was not taught, it loses "
        f"{layers.embedding_error:.0%} of the variance of the embeddings and "
        f"{layers.timing_error:.0%} of that of the timings. "
        f"Its guess is accepted as the same person as the real attempt, or as nobody likewise, "
        f"{layers.identification_agreement:.0%} of the time."
    )
