"""The review states that a search, a queue or an export can ask for."""

from collections.abc import Sequence

from keyatlas.core.errors import InvalidInputError
from store.review.case_states import ReviewState

STATES = tuple(state.value for state in ReviewState)


def validate_states(states: Sequence[str], allowed: Sequence[str] = STATES) -> Sequence[str]:
    """Return `states`. Raise `InvalidInputError` if one is not in `allowed`."""
    if unknown := set(states) - set(allowed):
        raise InvalidInputError(f"The state {min(unknown)!r} is not one of {', '.join(allowed)}.")
    return states
