"""Process settings that keep login latency low while pages are open."""

import gc
import sys

from threadpoolctl import threadpool_limits

GIL_SWITCH_INTERVAL_S = 0.0005
GC_ALLOCATION_THRESHOLD = 10_000


def configure_for_low_latency() -> None:
    """Tune the native thread pools, the GIL and the garbage collector."""
    # One attempt is too small to parallelise, and idle threads would spin on the trainer's cores.
    threadpool_limits(1)
    # A commit releases the GIL a dozen times, and by default waits 5 ms for a busy page each time.
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_S)
    # The libraries' objects live for ever, and scanning them would pause logins.
    gc.freeze()
    # By default, requests in flight survive young collections and so trigger full ones.
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
