"""Downloads that are generated, and audited, only when their button is pressed."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from keyatlas.core.errors import NotSignedInError
from keyatlas.core.http.server_context import get_server_context
from keyatlas.core.permissions import Operation
from keyatlas.features.auth.session_cookie import get_signed_in_actor


def bind_download[**P, R](
    operation: Operation[Any, P, R], /, *args: P.args, **kwargs: P.kwargs
) -> Callable[[], R]:
    """Return a callable for `st.download_button` that runs `operation` as the signed-in actor.

    It captures the cookies, because Streamlit calls it in a thread that cannot read them.
    """
    cookies = st.context.cookies

    def run() -> R:
        server = get_server_context()
        if actor := get_signed_in_actor(server, cookies):
            return operation(server.context, actor, *args, **kwargs)
        raise NotSignedInError("The sign-in has ended.")

    return run
