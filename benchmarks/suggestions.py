"""Measures the accuracy and confidence calibration of suggested review outcomes.

python -m benchmarks.suggestions DSL-StrongPasswordData.csv [--home DIR] [--logins 4000]

`--people` users enrol with their first 200 attempts. Later attempts log in, one in eight as an
impostor. The first `--reviewed` cases are reviewed by true typist, and the rest get suggestions.
"""

import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from capture.files.reader import read_attempts
from keyatlas.application import open_application
from keyatlas.core.context import AppContext
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.review.service.cases import read_cases_by_attempt
from keyatlas.features.review.service.reviews import review_sessions
from keyatlas.features.verification.batch import LoginRequest, verify_batch
from keyatlas.features.verification.schemas import LoginSubmission
from keyatlas.features.visualisation.service.suggestions import suggest_outcomes
from tests.support.deployment import Deployment

ENROLMENT_SIZE = 200
IMPOSTOR_PROBABILITY = 1 / 8
SEED = 1
CONFIDENCE_BANDS = ((0, 0.8), (0.8, 1))

# The claimed user, the true typist and the timings.
type Login = tuple[str, str, list[list[float]]]


def main(
    file: Path,
    home: Path | None = None,
    people: int = 40,
    logins: int = 4000,
    reviewed: int = 200,
    effort: float = 1,
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        deployment, rows = Deployment(home or Path(scratch, "home")), pd.read_csv(file)
        names, enrolment_file = rows.iloc[:, 0], Path(scratch, "enrolment.csv")
        enrolled = rows[names.isin(names.unique()[:people])]
        enrolled.groupby(names.name).head(ENROLMENT_SIZE).to_csv(enrolment_file, index=False)
        deployment.run("import", enrolment_file)
        deployment.call(change_settings, {"training_effort": effort})
        deployment.run("train")
        with open_application(deployment.data_directory) as context:
            true_outcomes = _submit_logins(context, list(_generate_logins(file, people, logins)))
            _print_accuracy(context, true_outcomes, reviewed)


def _generate_logins(file: Path, user_count: int, login_count: int) -> Iterator[Login]:
    table, rng = read_attempts([file]), np.random.default_rng(SEED)
    names = sorted(set(table.user))
    remaining_attempts = {
        name: iter(table.keys_ms[table.user == name][ENROLMENT_SIZE:]) for name in names
    }
    # As many impostors are enrolled as are not.
    impostors = names[max(0, 2 * user_count - len(names)) :]
    for _ in range(login_count):
        claimed = rng.choice(names[:user_count])
        typist = rng.choice(impostors) if rng.random() < IMPOSTOR_PROBABILITY else claimed
        yield str(claimed), str(typist), next(remaining_attempts[typist]).tolist()


def _submit_logins(context: AppContext, logins: list[Login]) -> dict[int, str]:
    """Submit each login as its own session, and return the true outcomes by sequence number."""
    requests = [
        LoginRequest(
            CLI_ACTOR, LoginSubmission(id=str(index), session=str(index), user=user, keys=keys)
        )
        for index, (user, _, keys) in enumerate(logins)
    ]
    verify_batch(context, requests)
    first = context.last_login_seq - len(logins) + 1
    return {
        seq: "genuine" if claimed == typist else "impostor"
        for seq, (claimed, typist, _) in enumerate(logins, first)
    }


def _print_accuracy(context: AppContext, true_outcomes: dict[int, str], review_count: int) -> None:
    cases = sorted(
        {each.seq for each in read_cases_by_attempt(context, CLI_ACTOR, [*true_outcomes]).values()}
    )
    open_cases = cases[review_count:]
    genuine_count = sum(true_outcomes[seq] == "genuine" for seq in open_cases)
    print(f"{len(open_cases)} open sessions, {genuine_count} of them genuine")
    for start, end in pairwise((0, review_count // 20, review_count // 4, review_count)):
        for outcome in {true_outcomes[seq] for seq in cases[start:end]}:
            seqs = [seq for seq in cases[start:end] if true_outcomes[seq] == outcome]
            review_sessions(context, CLI_ACTOR, seqs, outcome)
        items = suggest_outcomes(context, CLI_ACTOR, open_cases).items
        for outcome in ("impostor", "genuine"):
            for low, high in CONFIDENCE_BANDS:
                band = [
                    suggestion
                    for suggestion in items
                    if suggestion.outcome == outcome and low < suggestion.confidence <= high
                ]
                if band:
                    correct_count = sum(true_outcomes[each.session] == outcome for each in band)
                    mean_confidence = np.mean([each.confidence for each in band])
                    print(
                        f"{end} reviewed: {outcome} at {mean_confidence:.0%}: "
                        f"{correct_count} of {len(band)} correct"
                    )


if __name__ == "__main__":
    typer.run(main)
