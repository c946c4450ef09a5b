"""Replay CMU rows as real key events, and compare the verdicts with `keyatlas score`."""

from contextlib import closing
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd
import pytest

from keyatlas.core.settings import DEFAULT_PASSWORD
from keyatlas.features.configuration.service.settings import change_settings
from tests.capture.agent.live_server import wait_for_stored_logins
from tests.capture.agent.process import AgentProcess
from tests.conftest import QUICK_TRAINING
from tests.examples.site import REAL_PASSWORD, run_example_site
from tests.support.deployment import Deployment
from tests.support.typing_replay import ChromiumKeyboard, compute_residual_errors_ms
from tests.support.xvfb import start_virtual_display

pytestmark = pytest.mark.slow

ENTRY = DEFAULT_PASSWORD + "\n"
ENROLLED_COUNT = 6
ENROLMENT_SESSIONS = 4
X_TOLERANCE_MS = 1.5  # its clock counts whole milliseconds
CHROMIUM_TOLERANCE_MS = 0.5
MAX_INJECTION_ERROR_MS = 8
ACCURATE_REPLAY_COUNT = 3
SCORE_TOLERANCE = 0.1
VERDICTS_BY_RISK = ("accepted", "uncertain", "flagged")
EXIT_CODES = {"accepted": 0, "flagged": 3, "uncertain": 4}


@dataclass
class Replay:
    user: str
    row_ms: np.ndarray
    login: dict

    @property
    def error_ms(self):
        return np.abs(self.login["keys"] - self.row_ms).max()


def extract_keys_ms(rows):
    """Return (n, 11, 2) press and release times in milliseconds."""
    holds_ms = rows.filter(regex=r"^H\.").to_numpy() * 1000
    gaps_ms = rows.filter(regex=r"^DD\.").to_numpy() * 1000
    presses_ms = np.pad(gaps_ms.cumsum(axis=1), ((0, 0), (1, 0)))
    return np.stack([presses_ms, presses_ms + holds_ms], axis=-1)


@pytest.fixture(scope="module")
def cmu(cmu_file):
    return pd.read_csv(cmu_file)


@pytest.fixture(scope="module")
def server(cmu, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cmu")
    enrolled = cmu.subject.isin(cmu.subject.unique()[:ENROLLED_COUNT])
    cmu[enrolled & (cmu.sessionIndex <= ENROLMENT_SESSIONS)].to_csv(
        directory / "in.csv", index=False
    )
    deployment = Deployment(directory / "home")
    # `keyatlas score` does not adapt profiles, so the server must not either.
    deployment.call(change_settings, QUICK_TRAINING | {"adapt_profiles": False})
    deployment.run("import", directory / "in.csv")
    deployment.run("train")
    with deployment.serve() as running:
        yield running


def select_probes(cmu, user_index, probe_count):
    """Return an enrolled user, and `probe_count` each of genuine and impostor probes."""
    subjects = cmu.subject.unique()
    later = cmu[cmu.sessionIndex == ENROLMENT_SESSIONS + 1]
    genuine = later[later.subject == subjects[user_index]]
    times = genuine.filter(regex=r"^(H|DD)\.")
    genuine = genuine.loc[
        (times / times.median() - 1).abs().sum(axis=1).nsmallest(probe_count).index
    ]
    impostors = later[
        later.subject.isin(subjects[ENROLLED_COUNT:]) & (later.rep == 21 + user_index)
    ]
    return subjects[user_index], extract_keys_ms(pd.concat([genuine, impostors.head(probe_count)]))


def replay_through_agent(server, data_directory, user, rows_ms):
    arguments = ["login", "--server", server.url, "--user", user, "--count", "1"]
    api, token, login_counter = server.api(), server.deployment.create_token("agent"), count(1)

    def replay(row_ms):
        with closing(
            AgentProcess(display, data_directory, arguments, KEYATLAS_TOKEN=token)
        ) as agent:
            injected = agent.expect("Listening").type(ENTRY, row_ms)
            exit_code = agent.wait_for_exit()
        login = wait_for_stored_logins(api, user, next(login_counter))[-1]
        # A busy machine injects late, which is not the agent's error.
        assert compute_residual_errors_ms(login["keys"], injected).max() <= X_TOLERANCE_MS
        assert exit_code == EXIT_CODES[login["verdict"]]
        return Replay(user, row_ms, login)

    with start_virtual_display() as display:
        genuine, impostors = (
            select_accurate_replays(map(replay, half)) for half in np.split(rows_ms, 2)
        )
    return genuine + impostors


def select_accurate_replays(replays):
    """Replay until enough rows are injected accurately, as a late event changes the timings."""
    best = []
    for replay in replays:
        best = sorted([*best, replay], key=lambda replay: replay.error_ms)[:ACCURATE_REPLAY_COUNT]
        if len(best) == ACCURATE_REPLAY_COUNT and best[-1].error_ms <= MAX_INJECTION_ERROR_MS:
            break
    return best


def replay_through_chromium(server, browser, user, rows_ms):
    token = server.deployment.create_token("agent")
    with run_example_site(server.url, token, user) as url, browser.new_page() as page:
        for row_ms in rows_ms:
            page.goto(url)
            page.get_by_label("Name").fill(user)
            page.get_by_label("Password").fill(REAL_PASSWORD)
            page.focus("#phrase")
            with page.expect_navigation():
                ChromiumKeyboard(page).type(ENTRY, row_ms)
    logins = wait_for_stored_logins(server.api(), user, len(rows_ms))
    np.testing.assert_allclose([e["keys"] for e in logins], rows_ms, atol=CHROMIUM_TOLERANCE_MS)
    return [Replay(user, *pair) for pair in zip(rows_ms, logins, strict=True)]


def score_as_file(deployment, directory, replays):
    """Return the `keyatlas score` risk and verdict for the timings that each replay stored."""
    times = [f"{edge}_{key + 1}_ms" for key in range(len(ENTRY)) for edge in ("press", "release")]
    rows = pd.DataFrame([np.ravel(replay.login["keys"]) for replay in replays], columns=times)
    rows.assign(user=[replay.user for replay in replays]).to_csv(
        directory / "rows.csv", index=False
    )
    deployment.run("score", directory / "rows.csv", "--out", directory / "scores.csv")
    return pd.read_csv(directory / "scores.csv")


def get_allowed_verdicts(login, file_verdict):
    """Return `file_verdict`, unless `login` records a session rule, which `score` never applies."""
    if "attempt_limit" in login["reasons"]:
        return {"flagged"}
    if "recent_failures" in login["reasons"]:
        return {"uncertain"}
    if "judged_together" not in login["reasons"]:
        return {file_verdict}
    # Fusion with earlier attempts moves the verdict only in the direction that it moves the score.
    index = VERDICTS_BY_RISK.index(file_verdict)
    is_raised = login["judged_score"] > login["score"]
    return set(VERDICTS_BY_RISK[index:] if is_raised else VERDICTS_BY_RISK[: index + 1])


def test_recorders_match_file_scoring_on_replayed_rows(cmu, server, browser, tmp_path):
    by_agent = replay_through_agent(server, tmp_path / "agent", *select_probes(cmu, 0, 20))
    by_browser = replay_through_chromium(server, browser, *select_probes(cmu, 1, 6))
    replays = by_agent + by_browser

    expected = score_as_file(server.deployment, tmp_path, replays)

    logins = [replay.login for replay in replays]
    np.testing.assert_allclose(
        [login["score"] for login in logins], expected.score, atol=SCORE_TOLERANCE
    )
    for login, file_verdict in zip(logins, expected.verdict, strict=True):
        assert login["verdict"] in get_allowed_verdicts(login, file_verdict), login
    assert {(login["recorder"], login["verdict"]) for login in logins} >= {
        (recorder, verdict)
        for recorder in ("agent", "browser")
        for verdict in ("accepted", "flagged")
    }
