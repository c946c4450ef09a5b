"""Builds a data directory of a given size from simulated typists, with logins spread over 30 days.

python -m benchmarks.data_directory DIR [--people 1000] [--attempts 1000000] [--effort 1]
"""

import tempfile
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import typer

from benchmarks.workload import Workload, measure_seconds, print_row
from keyatlas.application import open_application
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.verification.batch import LoginRequest, verify_batch
from keyatlas.features.verification.schemas import LoginSubmission
from tests.support.deployment import Deployment
from tests.support.typists import write_attempts

PERIOD = timedelta(days=30)
BATCH_SIZE = 250
ENROLMENT_FRACTION = 0.4
# Later runs start their logins from here, so that none is a replay of a stored one.
UNUSED_REPETITIONS = 10_000


def main(directory: Path, people: int = 1000, attempts: int = 1_000_000, effort: float = 1) -> None:
    workload = Workload(people, round(ENROLMENT_FRACTION * attempts / people))
    deployment = Deployment(directory)
    deployment.call(change_settings, {"training_effort": effort})
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "enrolment.csv")
        write_attempts(file, workload.typists, count=workload.repetitions)
        print_row("import", f"{measure_seconds(lambda: deployment.run('import', file)):.1f} s")
    print_row("train", f"{measure_seconds(lambda: deployment.run('train')):.1f} s")
    logins, start = workload.iter_logins(), datetime.now(UTC) - PERIOD
    login_count = attempts - people * workload.repetitions
    with open_application(deployment.data_directory) as context:
        context.preload_user_states(context.get_state_cache(), list(context.config.users))
        for sent_count in range(0, login_count, BATCH_SIZE):
            bodies = islice(logins, min(BATCH_SIZE, login_count - sent_count))
            requests = [LoginRequest(CLI_ACTOR, LoginSubmission(**body)) for body in bodies]
            with patch(
                "keyatlas.core.unit_of_work.get_utc_now",
                return_value=start + PERIOD * sent_count / login_count,
            ):
                verify_batch(context, requests)
        context.update_cases()


if __name__ == "__main__":
    typer.run(main)
