"""The Review page's open target. It is kept in the URL, so that the URL links to it."""

from dataclasses import dataclass

import streamlit as st

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.validation import parse_seq

ATTEMPT, SESSION, INCIDENT = "attempt", "session", "incident"
_ROW_ORDER_KEY, _OPENED_FROM_QUEUE_KEY = "review.order", "review.from_queue"


@dataclass(frozen=True)
class Target:
    kind: str
    seq: int

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.seq}"

    @classmethod
    def parse(cls, kind: str, number: str) -> Target:
        if (seq := parse_seq(number)) is None:
            raise InvalidInputError(f"This link is damaged: its {kind} must be a number.")
        return cls(kind, seq)

    @classmethod
    def from_key(cls, key: str) -> Target:
        kind, _, number = key.partition(":")
        return cls.parse(kind, number)


def get_open_target() -> Target | None:
    """Return the target that the URL names, or None."""
    kinds = (kind for kind in (ATTEMPT, SESSION, INCIDENT) if kind in st.query_params)
    return next((Target.parse(kind, st.query_params[kind]) for kind in kinds), None)


def open_target(target: Target | None) -> None:
    """Put `target` in the URL, or clear it for None."""
    st.query_params.from_dict({target.kind: str(target.seq)} if target else {})
    st.session_state[_OPENED_FROM_QUEUE_KEY] = target


def store_row_order(keys: list[str]) -> None:
    """Remember the order of the queue's rows for `advance_selection`."""
    st.session_state[_ROW_ORDER_KEY] = keys


def advance_selection(incident_seq: int | None) -> None:
    """Open the next row or the parent incident. A target opened by a link stays open."""
    target, order = get_open_target(), st.session_state.get(_ROW_ORDER_KEY, [])
    if target is None or target != st.session_state.get(_OPENED_FROM_QUEUE_KEY):
        return
    if target.key in order:
        following = order[order.index(target.key) + 1 :]
        open_target(Target.from_key(following[0]) if following else None)
    else:
        open_target(Target(INCIDENT, incident_seq) if incident_seq else None)
