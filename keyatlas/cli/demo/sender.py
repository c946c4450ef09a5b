"""Sends the demo's scenarios to the HTTP API, as a login form would."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import httpx

from keyatlas.application import Application
from keyatlas.cli.demo.dataset import DemoDataset
from keyatlas.cli.demo.own_passwords import simulate_own_password_login
from keyatlas.cli.demo.scenarios import AttemptGenerator, Scenario
from keyatlas.core.demo_marker import DemoState
from keyatlas.features.verification.batch import get_ineligibility_reason
from model.verdict import Verdict

DEVICE = "demo-sender"
HEARTBEAT_INTERVAL_S = 10.0
RETRY_DELAY_S = 1.0
BURST_RATE_FACTOR = 3


class ShutdownError(Exception):
    """The application is shutting down."""


class DemoSender:
    def __init__(
        self,
        context: Application,
        dataset: DemoDataset,
        api: httpx.Client,
        logins_per_second: float,
    ) -> None:
        self._context = context
        self._dataset = dataset
        self._api = api
        self._interval_s = 1 / logins_per_second
        self._next_heartbeat_at = 0.0

    def run(self, notify: Callable[[str], None]) -> None:
        """Send until the rows run out, a request is refused or the application shuts down."""
        try:
            self._send_scenarios()
        except ShutdownError:
            pass
        except httpx.HTTPStatusError as error:
            notify(f"The demo has stopped sending, as the server refused it: {error.response.text}")
        except OSError as error:
            notify(f"The demo has stopped sending, as its progress cannot be saved: {error}")
        else:
            notify(
                "The rows have run out: each was sent once. The dashboard stays up until Ctrl+C."
            )

    def _send_scenarios(self) -> None:
        marker = self._context.demo
        assert marker.state
        state = marker.state.model_copy(deep=True)
        while True:
            scenario = Scenario(self._dataset, state, self._get_claimable_names(state.user_ids))
            state.scoreboard.rows_left = scenario.rows_left
            self._wait(0)
            marker.save(state)
            if scenario.rows_left == 0:
                self._post("heartbeats", {"device": DEVICE})
                return
            self._send_attempts(scenario.generate_attempts(), state)
            names = self._get_claimable_names(state.own_password_user_ids)
            self._send_attempts(simulate_own_password_login(state.scenes_played, names), state)
            state.scenes_played += 1

    def _send_attempts(self, attempts: AttemptGenerator, state: DemoState) -> None:
        with suppress(StopIteration):
            attempt = next(attempts)
            while True:
                self._send_heartbeat_if_due()
                self._wait(self._interval_s / (BURST_RATE_FACTOR if attempt.is_burst else 1))
                verdict = self._post("attempts", attempt.body).get("verdict", "")
                if verdict:
                    counts = state.scoreboard.verdicts.setdefault(attempt.typist, {})
                    counts[verdict] = counts.get(verdict, 0) + 1
                    if attempt.passes_step_up and verdict != Verdict.ACCEPTED:
                        self._post("confirmations", {"attempt_id": attempt.body["id"]})
                attempt = attempts.send(verdict)

    def _get_claimable_names(self, user_ids: Sequence[str | None]) -> dict[int, str]:
        """Return eligible users' names by subject index. Lookup is by id, as names get reused."""
        config = self._context.config
        return {
            index: config.names[user_id]
            for index, user_id in enumerate(user_ids)
            if user_id and not get_ineligibility_reason(config.users.get(user_id))
        }

    def _send_heartbeat_if_due(self) -> None:
        if time.monotonic() >= self._next_heartbeat_at:
            self._next_heartbeat_at = time.monotonic() + HEARTBEAT_INTERVAL_S
            next_within_s = 3 * max(HEARTBEAT_INTERVAL_S, self._interval_s)
            self._post("heartbeats", {"device": DEVICE, "next_within_s": next_within_s})

    def _post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        while True:
            with suppress(httpx.TransportError):
                response = self._api.post(f"/api/v1/{path}", json=body)
                # 409 means that this row was sent before a restart, with other labels. A
                # confirmation gets 404 if its user has just been erased.
                if response.status_code in (
                    httpx.codes.NO_CONTENT,
                    httpx.codes.NOT_FOUND,
                    httpx.codes.CONFLICT,
                ):
                    return {}
                if not (response.is_server_error or response.status_code == 429):
                    return dict(response.raise_for_status().json())
            self._wait(RETRY_DELAY_S)

    def _wait(self, seconds: float) -> None:
        if self._context.closing.wait(seconds):
            raise ShutdownError
