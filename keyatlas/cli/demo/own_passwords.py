"""The simulated demo's users who type their own passwords, and enrol through ordinary logins."""

from collections.abc import Mapping

from capture.simulation import simulate_typists
from keyatlas.cli.demo.scenarios import AttemptGenerator, DemoAttempt
from keyatlas.core.demo_marker import Typist, format_demo_attempt_id

KEY_COUNTS_BY_NAME = {"sim-own-01": 9, "sim-own-02": 12, "sim-own-03": 16}
# One own-password login follows this many other scenarios.
SCENARIO_INTERVAL = 4
# Of one user's logins, every this many is an impostor's.
IMPOSTOR_INTERVAL = 12
# Simulated typists still speed up at first, whereas people know their own passwords well.
FIRST_REPETITION = 500


def simulate_own_password_login(scenario_index: int, names: Mapping[int, str]) -> AttemptGenerator:
    """Yield the login that follows scenario `scenario_index`, if one does.

    `names` maps positions in `KEY_COUNTS_BY_NAME` to the names of users who can be claimed.
    """
    login_index, offset = divmod(scenario_index + 1, SCENARIO_INTERVAL)
    repetition, user_index = divmod(login_index, len(KEY_COUNTS_BY_NAME))
    if offset or user_index not in names:
        return
    key_count = list(KEY_COUNTS_BY_NAME.values())[user_index]
    genuine, impostor = simulate_typists(2, key_count, seed=key_count)
    is_impostor = repetition % IMPOSTOR_INTERVAL == IMPOSTOR_INTERVAL - 1
    typist, device, source = (
        (Typist.STRANGER, f"browser-{login_index:06x}", f"203.0.113.{login_index % 254 + 1}")
        if is_impostor
        else (Typist.OWNER, f"laptop-own-{user_index + 1:02d}", f"198.51.100.{251 + user_index}")
    )
    [keys_ms] = (impostor if is_impostor else genuine).generate_attempts(
        FIRST_REPETITION + repetition, 1
    )
    body = {
        "id": format_demo_attempt_id(typist, f"own-{login_index}"),
        "user": names[user_index],
        "keys": keys_ms.tolist(),
        "credential_id": "demo",
        "session": f"demo-own-{login_index}",
        "application": "intranet",
        "recorder": "demo",
        "device": device,
        "source": source,
    }
    yield DemoAttempt(typist, body, passes_step_up=not is_impostor)
