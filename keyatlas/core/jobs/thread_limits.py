"""Limits the thread pools of the numerical libraries.

Torch, BLAS and Numba start one thread per host core, whatever a container's CPU quota is, and those
threads wait for each other at every operation. When one is descheduled, the rest spin, so a single
busy core slows a job more than tenfold. A single thread slows only in proportion to its CPU share.
"""

from collections.abc import MutableMapping

THREAD_COUNT_VARIABLES = ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS")


def limit_native_threads(environment: MutableMapping[str, str]) -> None:
    """Default every pool to one thread in `environment`, which libraries read when they load.

    An operator's own `OMP_NUM_THREADS` is kept, and its threads sleep instead of spinning.
    """
    if environment.setdefault("OMP_NUM_THREADS", "1") == "1":
        for name in THREAD_COUNT_VARIABLES:
            environment.setdefault(name, "1")
    environment.setdefault("OMP_WAIT_POLICY", "PASSIVE")
