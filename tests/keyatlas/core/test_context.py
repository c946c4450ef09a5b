import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from keyatlas.core.context import AppContext, cached_state


class SlowStateContext(AppContext):
    @cached_state
    def state(self):
        time.sleep(0.02)
        return object()


def test_cached_state_is_built_once_for_racing_threads(empty_deployment):
    empty_deployment.data_directory.create()
    barrier = threading.Barrier(4)

    def get_state(_):
        barrier.wait()
        return context.state

    with (
        closing(SlowStateContext(empty_deployment.data_directory)) as context,
        ThreadPoolExecutor(4) as pool,
    ):
        assert len(set(pool.map(get_state, range(4)))) == 1
