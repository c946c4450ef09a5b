import os
import sys
import threading

import pytest
from threadpoolctl import threadpool_info
lazy import torch

from keyatlas.core.jobs.thread_limits import THREAD_COUNT_VARIABLES, limit_native_threads
from keyatlas.core.jobs.worker import run_in_subprocess
from model.progress import ignore_progress

# Linux multiplies a process's CPU weight by 0.8 for each step of niceness.
WEIGHT_PER_NICE_STEP = 0.8


def get_thread_counts(progress):
    return {torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())}


def get_niceness(progress):
    return os.nice(0)


def run_in_worker(job, background):
    return run_in_subprocess(
        job, progress=ignore_progress, background=background, cancelled=threading.Event()
    )


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.slow
def test_worker_uses_one_thread_by_default(monkeypatch, background):
    for name in ("OMP_NUM_THREADS", *THREAD_COUNT_VARIABLES):
        monkeypatch.delenv(name, raising=False)

    assert run_in_worker(get_thread_counts, background) == {1}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no niceness")
@pytest.mark.slow
def test_background_worker_gets_a_third_of_a_busy_core():
    weight = WEIGHT_PER_NICE_STEP ** (run_in_worker(get_niceness, background=True) - os.nice(0))

    assert 1 / 3 < weight / (1 + weight) < 1 / 2


def test_limit_native_threads_keeps_operator_thread_count():
    environment = {"OMP_NUM_THREADS": "8"}

    limit_native_threads(environment)

    assert environment == {"OMP_NUM_THREADS": "8", "OMP_WAIT_POLICY": "PASSIVE"}
