import threading

import pytest

from keyatlas.core.errors import ConflictError, UnavailableError
from keyatlas.core.jobs.runner import INTERNAL_FAILURE_MESSAGE, QUEUED_STAGE, JobRunner, JobStatus
from tests.support.deployment import TIMEOUT_S, wait_until


@pytest.fixture
def closing():
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def runner(closing):
    return JobRunner(closing)


def raise_conflict(job):
    raise ConflictError("Busy.")


def wait_for_status(runner, key):
    assert runner.wait(key, TIMEOUT_S)
    return runner.get_status(key)


def test_start_stores_result(runner):
    runner.start("key", lambda job: 42)

    status = wait_for_status(runner, "key")
    assert (status.stage, status.result, status.failure) == (None, 42, None)


def test_start_ignores_key_that_is_running(runner, closing):
    runner.start("key", lambda job: closing.wait(TIMEOUT_S))
    status = runner.get_status("key")

    runner.start("key", lambda job: 42)

    assert runner.get_status("key") is status


def test_start_reruns_finished_key(runner):
    runner.run("key", lambda job: 1)

    runner.start("key", lambda job: 2)

    assert wait_for_status(runner, "key").result == 2


def test_start_logs_and_hides_unexpected_error(runner, caplog):
    runner.start("key", lambda job: {}["internal detail"])

    assert wait_for_status(runner, "key").failure == INTERNAL_FAILURE_MESSAGE
    assert wait_until(lambda: "internal detail" in caplog.text)


def test_run_publishes_and_forwards_progress(runner):
    reports = []

    def work(job):
        job("Halfway", 0.5)
        return runner.get_status("key")

    assert runner.run("key", work, lambda *report: reports.append(report)) == JobStatus(
        "Halfway", 0.5
    )
    assert reports == [("Halfway", 0.5)]


def test_run_raises_and_stores_failure(runner):
    with pytest.raises(ConflictError, match="Busy"):
        runner.run("key", raise_conflict)

    assert runner.get_status("key").failure == "Busy."


def test_job_stops_at_next_report_after_close(runner, closing):
    def work(job):
        closing.set()
        job("Next", 0.5)

    with pytest.raises(UnavailableError, match="stopping"):
        runner.run("key", work)


@pytest.mark.parametrize(("version", "expected"), [(1, "first"), (2, "second")])
def test_get_or_start_reuses_result_of_same_version(runner, version, expected):
    runner.get_or_start("key", lambda job: "first", version=1, inline=True)

    status = runner.get_or_start("key", lambda job: "second", version=version, inline=True)

    assert status.result == expected


@pytest.mark.parametrize(("retry", "expected"), [(False, (None, "Busy.")), (True, (42, None))])
def test_get_or_start_keeps_failure_until_retry(runner, retry, expected):
    runner.get_or_start("key", raise_conflict)
    wait_for_status(runner, "key")

    status = runner.get_or_start("key", lambda job: 42, retry=retry, inline=True)

    assert (status.result, status.failure) == expected


def test_get_or_start_does_not_keep_inline_failure(runner):
    with pytest.raises(ConflictError, match="Busy"):
        runner.get_or_start("key", raise_conflict, inline=True)

    assert runner.get_status("key") == JobStatus()


def test_get_or_start_evicts_least_recently_requested(closing):
    runner = JobRunner(closing, max_jobs=2)

    for key in "abac":
        runner.get_or_start(key, lambda job: 42, inline=True)

    assert [runner.get_status(key).result for key in "abc"] == [42, None, 42]


def test_get_or_start_cancels_abandoned_job(closing):
    runner, jobs = JobRunner(closing, abandon_after_s=0.01), []
    runner.get_or_start("old", lambda job: (jobs.append(job), job.cancelled.wait(TIMEOUT_S)))
    [job] = wait_until(lambda: jobs)

    def is_cancelled_by_other_request():
        runner.get_or_start("new", lambda job: 42)
        return job.cancelled.is_set()

    assert wait_until(is_cancelled_by_other_request)


def test_get_or_start_queues_beyond_max_workers(closing):
    runner, started = JobRunner(closing, max_workers=1), threading.Event()
    runner.get_or_start("first", lambda job: (started.set(), closing.wait(TIMEOUT_S)))
    assert started.wait(TIMEOUT_S)

    runner.get_or_start("second", lambda job: 42)

    assert not runner.wait("second", 0.05)
    assert runner.get_status("second").stage == QUEUED_STAGE
