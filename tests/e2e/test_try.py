"""The README's first path, `keyatlas try`, on the first rows of the CMU benchmark."""

import re
import signal
import subprocess

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from keyatlas import read_attempts
from tests.support.deployment import TIMEOUT_S, Deployment
from tests.support.typing_replay import ChromiumKeyboard

ENTRY = ".tie5Roanl\n"
PAUSE_BETWEEN_ENTRIES_MS = 2000
PROBE_COUNT = 5


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    return Deployment(tmp_path_factory.mktemp("trial") / "home")


@pytest.fixture(scope="module")
def trial_url(deployment):
    with subprocess.Popen(deployment.build_command("try"), stdout=subprocess.PIPE) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline().decode())[0]
        finally:
            process.send_signal(signal.SIGTERM)


@pytest.fixture(scope="module")
def keys_by_subject(cmu_file):
    """Each subject's (400, 11, 2) key times, in file order."""
    return [
        rows.filter(like="_ms").to_numpy().reshape(len(rows), -1, 2)
        for _, rows in read_attempts(cmu_file).groupby("user", sort=False)
    ]


def type_probes(page, keyboard, probes_ms):
    """Type each probe, and return the verdicts that the page shows."""
    verdicts = []
    for keys_ms in probes_ms:
        page.locator("#results").evaluate("list => list.replaceChildren()")
        keyboard.type(ENTRY, keys_ms)
        verdicts.append(page.locator("#results strong").inner_text().split()[-1])
    return verdicts


def test_try_enrols_within_a_minute_and_flags_other_typist(
    trial_url, deployment, browser, keys_by_subject
):
    genuine_rows, impostor_rows = iter(keys_by_subject[0]), keys_by_subject[1]
    with browser.new_page() as page:
        page.goto(trial_url, timeout=TIMEOUT_S * 1000)
        expect(page.get_by_label("Type the fixed password")).to_be_focused()
        keyboard, elapsed_ms = ChromiumKeyboard(page), 0
        while not page.get_by_role("heading", name="You are enrolled").is_visible():
            keys_ms = next(genuine_rows)
            keyboard.type(ENTRY, keys_ms)
            elapsed_ms += keys_ms.max() + PAUSE_BETWEEN_ENTRIES_MS
            assert elapsed_ms < 60_000

        genuine = type_probes(page, keyboard, [next(genuine_rows) for _ in range(PROBE_COUNT)])
        impostor = type_probes(page, keyboard, impostor_rows[:PROBE_COUNT])

    assert genuine.count("Accepted") > PROBE_COUNT / 2 and "Flagged" not in genuine
    assert impostor.count("Flagged") > PROBE_COUNT / 2 and "Accepted" not in impostor
    assert not deployment.path.exists()


def test_try_adds_confirmed_attempt_to_enrolment(trial_url, browser, keys_by_subject):
    with browser.new_page() as page:
        page.goto(trial_url)
        expect(page.get_by_label("Type the fixed password")).to_be_focused()
        keyboard = ChromiumKeyboard(page)
        for keys_ms in keys_by_subject[0][-11:]:
            keyboard.type(ENTRY, keys_ms)

        page.get_by_role("button", name="That was me").click()

        expect(page.get_by_text("The profile has 11 repetitions")).to_be_visible()


def test_try_separates_typists_across_all_subjects(trial_url, keys_by_subject):
    genuine, impostor = [], []
    with httpx.Client(base_url=trial_url, trust_env=False, timeout=TIMEOUT_S) as client:
        for rows, other_rows in zip(keys_by_subject, np.roll(keys_by_subject, 1, 0), strict=True):
            for verdicts, probe in ((genuine, rows[10]), (impostor, other_rows[10])):
                body = {"enrolment": rows[:10].tolist(), "probe": probe.tolist()}
                verdicts.append(client.post("/api/v1/trial", json=body).json()["verdict"])

    assert genuine.count("accepted") > len(genuine) / 2
    assert impostor.count("flagged") > len(impostor) / 2
