"""Demo scenarios: mostly genuine logins, some impostor logins, and periodic attacks.

A scenario is a function of the saved state, and an attempt's id of its row. An interrupted scenario
is therefore repeated with the same requests, which the server stores idempotently.
"""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from keyatlas.cli.demo.dataset import DemoDataset
from keyatlas.core.demo_marker import DemoState, Typist, format_demo_attempt_id
from model.arrays import Floats
from model.verdict import Verdict

TYPIST_PROBABILITIES = {Typist.OWNER: 0.86, Typist.COLLEAGUE: 0.06, Typist.STRANGER: 0.08}
APPLICATIONS = ("mail", "vpn", "payroll", "wiki")
FIRST_ATTACK_INDEX = 40
ATTACK_INTERVAL = 120
TARGET_ROTATION_INTERVAL = 600
MAX_SESSION_ATTEMPTS = 3
GUESSING_ATTEMPT_COUNT = 20
SPRAYED_ACCOUNT_COUNT = 8
IMPOSTOR_ABANDON_PROBABILITY = 0.3
REMOTE_LOGIN_PROBABILITY = 0.04


@dataclass(frozen=True)
class DemoAttempt:
    typist: Typist
    body: dict[str, Any]
    # True within an attack, whose attempts are sent at a higher rate.
    is_burst: bool = False
    # True if the typist passes another factor when the attempt is not accepted.
    passes_step_up: bool = False


AttemptGenerator = Generator[DemoAttempt, str]


class Scenario:
    """One login session or attack. It advances `state.rows_sent` as it yields attempts.

    `names` maps the index of each subject who can be claimed to their user name.
    """

    def __init__(self, dataset: DemoDataset, state: DemoState, names: Mapping[int, str]) -> None:
        self._dataset = dataset
        self._state = state
        self._names = names
        self._index = state.scenes_played
        self._rng = np.random.default_rng(self._index)
        self._session_count = 0
        impostors = [
            index for index, subject in enumerate(dataset.subjects) if subject.name is None
        ]
        self._impostors = [index for index in impostors if names and self._has_rows(index)]
        self._enrolled = [index for index in names if self._has_rows(index)]
        self._targets = _select_targets(list(names), self._index)
        self._non_targets = [index for index in self._enrolled if index not in self._targets]

    @property
    def rows_left(self) -> int | None:
        """The number of unsent rows, or None if unlimited. Ineligible users' rows are excluded."""
        if self._dataset.is_simulated and self._names:
            return None
        return sum(
            (self._dataset.subjects[index].login_count or 0) - self._state.rows_sent[index]
            for index in self._impostors + self._enrolled
        )

    def generate_attempts(self) -> AttemptGenerator:
        """Return a generator that yields each attempt and is sent its verdict."""
        attack_index, offset = divmod(self._index - FIRST_ATTACK_INDEX, ATTACK_INTERVAL)
        if offset or not self._impostors:
            return self._simulate_login()
        attacks = [self._simulate_spraying, self._simulate_guessing, self._simulate_shared_device]
        if self._dataset.is_simulated:
            # These send timings that are no row of a data set, or one a second time.
            attacks = [
                self._simulate_spraying,
                self._simulate_replay,
                self._simulate_guessing,
                self._simulate_scripted_entry,
                self._simulate_shared_device,
            ]
        return attacks[attack_index % len(attacks)]()

    def _simulate_login(self) -> AttemptGenerator:
        candidates_by_typist = {
            Typist.OWNER: self._non_targets or self._enrolled,
            Typist.COLLEAGUE: self._enrolled if len(self._names) > 1 else [],
            Typist.STRANGER: self._impostors,
        }
        weights = np.array(
            [
                TYPIST_PROBABILITIES[kind] * bool(subjects)
                for kind, subjects in candidates_by_typist.items()
            ]
        )
        typist = list(candidates_by_typist)[
            self._rng.choice(len(candidates_by_typist), p=weights / weights.sum())
        ]
        subject = self._select_round_robin(candidates_by_typist[typist])
        if typist == Typist.OWNER:
            is_remote = self._rng.random() < REMOTE_LOGIN_PROBABILITY
            return self._simulate_session(
                typist,
                subject,
                subject,
                _get_remote_origin(subject) if is_remote else _get_office_origin(subject),
            )
        target = self._sample_target(subject)
        if typist == Typist.COLLEAGUE:
            return self._simulate_session(
                typist, subject, target, _get_office_origin(self._sample_subject([subject, target]))
            )
        return self._simulate_session(typist, subject, target, self._sample_external_origin())

    def _simulate_session(
        self, typist: Typist, subject: int, claimed: int, origin: dict[str, str]
    ) -> AttemptGenerator:
        fields = self._create_session_fields(claimed, origin)
        for _ in range(MAX_SESSION_ATTEMPTS):
            if not self._has_rows(subject):
                return
            verdict = yield self._take_next_attempt(typist, subject, fields)
            abandons = self._rng.random() < IMPOSTOR_ABANDON_PROBABILITY
            if verdict != Verdict.UNCERTAIN or (typist != Typist.OWNER and abandons):
                return

    def _simulate_guessing(self) -> AttemptGenerator:
        """One impostor claims one account repeatedly."""
        return self._simulate_attack(
            [self._sample_target()] * GUESSING_ATTEMPT_COUNT, self._sample_external_origin()
        )

    def _simulate_spraying(self) -> AttemptGenerator:
        """One source claims many accounts."""
        return self._simulate_attack(self._sample_targets(), self._sample_external_origin())

    def _simulate_shared_device(self) -> AttemptGenerator:
        """Many users are claimed on one device inside the building."""
        return self._simulate_attack(
            self._sample_targets(), {"device": "kiosk", "source": "192.0.2.251"}
        )

    def _simulate_attack(self, targets: list[int], origin: dict[str, str]) -> AttemptGenerator:
        impostor = self._sample_subject(self._impostors)
        for target in targets:
            if self._has_rows(impostor):
                fields = self._create_session_fields(target, origin) | {"application": "vpn"}
                yield self._take_next_attempt(Typist.STRANGER, impostor, fields, is_burst=True)

    def _simulate_replay(self) -> AttemptGenerator:
        """A genuine login is followed by a replay of its timings from an external source."""
        genuine_subject = self._sample_subject(self._non_targets or self._enrolled)
        genuine_attempt = self._take_next_attempt(
            Typist.OWNER,
            genuine_subject,
            self._create_session_fields(genuine_subject, _get_office_origin(genuine_subject)),
        )
        yield genuine_attempt
        yield self._build_automated_attempt(
            genuine_subject, np.array(genuine_attempt.body["keys"]) + 5000
        )

    def _simulate_scripted_entry(self) -> AttemptGenerator:
        presses_ms = np.arange(self._dataset.enrolment.key_count) * 60.0
        yield self._build_automated_attempt(
            self._sample_target(), np.c_[presses_ms, presses_ms + 30]
        )

    def _take_next_attempt(
        self, typist: Typist, subject: int, fields: dict[str, str], *, is_burst: bool = False
    ) -> DemoAttempt:
        row = self._state.rows_sent[subject]
        self._state.rows_sent[subject] += 1
        keys = self._dataset.subjects[subject].get_login(row).tolist()
        body = {"id": format_demo_attempt_id(typist, f"{subject}-{row}"), "keys": keys, **fields}
        return DemoAttempt(typist, body, is_burst)

    def _build_automated_attempt(self, target: int, keys_ms: Floats) -> DemoAttempt:
        body = {
            "id": format_demo_attempt_id(Typist.MACHINE, str(self._index)),
            "keys": keys_ms.tolist(),
        }
        return DemoAttempt(
            Typist.MACHINE,
            body | self._create_session_fields(target, self._sample_external_origin()),
        )

    def _create_session_fields(self, claimed: int, origin: dict[str, str]) -> dict[str, str]:
        self._session_count += 1
        return {
            "user": self._names[claimed],
            "session": f"demo-{self._index}-{self._session_count}",
            "application": APPLICATIONS[self._rng.integers(len(APPLICATIONS))],
            "recorder": "demo",
            **origin,
        }

    def _sample_external_origin(self) -> dict[str, str]:
        device, host = self._rng.integers(16**6), self._rng.integers(1, 255)
        return {"device": f"browser-{device:06x}", "source": f"203.0.113.{host}"}

    def _sample_target(self, typist: int | None = None) -> int:
        others = [index for index in self._names if index != typist]
        return self._sample_subject([index for index in others if index in self._targets] or others)

    def _sample_targets(self) -> list[int]:
        shuffled: list[int] = self._rng.permutation(list(self._names)).tolist()
        return sorted(shuffled, key=lambda index: index not in self._targets)[
            :SPRAYED_ACCOUNT_COUNT
        ]

    def _select_round_robin(self, subjects: list[int]) -> int:
        """Return the next subject of a shuffled cycle. Random sampling would cause bursts."""
        cycle_index, position = divmod(self._index, len(subjects))
        return int(np.random.default_rng(cycle_index).permutation(subjects)[position])

    def _sample_subject(self, subjects: list[int]) -> int:
        return subjects[self._rng.integers(len(subjects))]

    def _has_rows(self, subject: int) -> bool:
        count = self._dataset.subjects[subject].login_count
        return count is None or self._state.rows_sent[subject] < count


def _select_targets(subjects: list[int], scenario_index: int) -> list[int]:
    """Return the subjects whom impostors currently claim, and who send no genuine logins.

    The demo's impostor rate is unrealistically high. Spread over all accounts, those failures would
    keep making genuine attempts uncertain.
    """
    count = min(SPRAYED_ACCOUNT_COUNT, len(subjects) // 3)
    first = scenario_index // TARGET_ROTATION_INTERVAL * count
    return [subjects[position % len(subjects)] for position in range(first, first + count)]


# All addresses are from the ranges that RFC 5737 sets aside for documentation.
def _get_office_origin(subject: int) -> dict[str, str]:
    return {"device": f"desk-{subject + 1:02d}", "source": f"192.0.2.{subject % 250 + 1}"}


def _get_remote_origin(subject: int) -> dict[str, str]:
    return {"device": f"laptop-{subject + 1:02d}", "source": f"198.51.100.{subject % 250 + 1}"}
