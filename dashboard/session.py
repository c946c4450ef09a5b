"""Runs operations for a page, as the signed-in account."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import streamlit as st

from dashboard.text import escape_markdown
from keyatlas.core.errors import USER_FACING_ERRORS
from keyatlas.core.http.server_context import get_server_context
from keyatlas.core.permissions import Actor, Operation, get_allowed_roles
from keyatlas.features.auth.session_cookie import get_signed_in_actor


def get_actor() -> Actor:
    """Return the signed-in actor, or stop the page. Not cached, so a sign-out applies at once."""
    actor = get_signed_in_actor(get_server_context(), st.context.cookies)
    if actor is None:
        st.warning(
            "Your sign-in has ended. Reload the page to sign in again.", icon=":material/lock:"
        )
        st.stop()
    return actor


def run_operation[**P, R](
    operation: Operation[Any, P, R], /, *args: P.args, **kwargs: P.kwargs
) -> R:
    """Call `operation` as the signed-in actor."""
    return operation(get_server_context().context, get_actor(), *args, **kwargs)


def can_run(operation: Callable[..., Any]) -> bool:
    """Return whether the actor's role permits `operation`. Only for hiding controls."""
    return get_actor().role in get_allowed_roles(operation)


@contextmanager
def show_errors() -> Iterator[None]:
    """Show a user-facing error from the block in place, and let the rest of the page draw."""
    try:
        yield
    except USER_FACING_ERRORS as error:
        st.error(escape_markdown(error), icon=":material/error:")
