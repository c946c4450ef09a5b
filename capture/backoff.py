"""Exponential backoff, for every retry loop in the agent and the server."""

# Keeps the power finite after any number of failures.
_MAX_DOUBLINGS = 64


def compute_backoff_s(failure_count: int, initial_s: float, max_s: float) -> float:
    """Return the delay after `failure_count` consecutive failures: `initial_s`, then doubling."""
    return min(initial_s * 2.0 ** min(failure_count - 1, _MAX_DOUBLINGS), max_s)
