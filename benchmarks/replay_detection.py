"""Measures replay detection: false alarms on genuine attempts, and recall on disguised copies.

python benchmarks/replay_detection.py FILE...

A file is anything that `keyatlas import` reads, or WebGREYC's personal passwords, with the columns
`password_id`, `kind`, and space-separated `press_ms` and `release_ms`.
"""

import csv
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from capture.files.reader import read_attempts
from model.arrays import Floats
from model.enrolment import MIN_ENROLMENT_ATTEMPTS, group_rows_by_label
from model.features import compute_durations
from model.profile import MAX_TEMPLATE_SIZE
from model.replay import ReplayIndex, ReplayMatch
from model.spoofing import detect_scripted_attempts

COPIES_PER_USER = 20

type Disguise = Callable[[Floats, np.random.Generator], Floats]


def make_disguise(jitter_ms: float = 0, speed: float = 1, key_shift_ms: float = 0) -> Disguise:
    """Return a function that scales a copy, moves one key, and adds uniform jitter per event."""

    def transform_copy(keys_ms: Floats, rng: np.random.Generator) -> Floats:
        copy_ms = keys_ms / speed + rng.uniform(-jitter_ms, jitter_ms, keys_ms.shape)
        copy_ms[rng.integers(len(copy_ms))] += key_shift_ms
        return copy_ms.round(1)

    return transform_copy


DISGUISES = {
    "3 ms of jitter": make_disguise(3),
    "5 ms of jitter": make_disguise(5),
    "5 ms of jitter, speed 0.97": make_disguise(5, speed=0.97),
    "speed 1.005": make_disguise(speed=1.005),
    "one key moved 5 ms": make_disguise(key_shift_ms=5),
    "one key moved 40 ms": make_disguise(key_shift_ms=40),
    "one key moved 40 ms, 5 ms of jitter": make_disguise(5, key_shift_ms=40),
    "8 ms of jitter": make_disguise(8),
    "10 ms of jitter": make_disguise(10),
}


def read_genuine_attempts(path: Path) -> list[Floats]:
    """Return each user's (n, K, 2) attempts in the order typed, without scripted ones."""
    with path.open(encoding="utf-8", errors="replace") as file:
        reader = csv.DictReader(file)
        if "password_id" in (reader.fieldnames or ()):
            attempts = defaultdict(list)
            for row in reader:
                if row["kind"] == "genuine":
                    events = [row["press_ms"].split(), row["release_ms"].split()]
                    attempts[row["password_id"]].append(np.array(events, float).T)
            return [np.array(each) for each in attempts.values()]
    table = read_attempts([path])
    keys_ms, users = table.keys_ms[table.usable], table.user[table.usable]
    is_typed = ~detect_scripted_attempts(keys_ms)
    return [keys_ms[is_typed][rows] for rows in group_rows_by_label(users[is_typed]).values()]


def match_genuine_attempts(users: Sequence[Floats]) -> list[ReplayMatch]:
    """Compare each attempt after the minimum enrolment with all its user's earlier ones."""
    matches = []
    for keys_ms in users:
        index, durations_ms = (
            ReplayIndex(np.arange(len(keys_ms)), keys_ms),
            compute_durations(keys_ms),
        )
        for row in range(MIN_ENROLMENT_ATTEMPTS, len(keys_ms)):
            matches.append(
                index.find_match(row, keys_ms[row], durations_ms[:row][-MAX_TEMPLATE_SIZE:])
            )
    return matches


def match_copies(users: Sequence[Floats], disguise: Disguise) -> list[ReplayMatch]:
    """Compare disguised copies of random attempts with all their user's attempts."""
    rng, matches = np.random.default_rng(0), []
    for keys_ms in users:
        index = ReplayIndex(np.arange(len(keys_ms)), keys_ms)
        durations_ms = compute_durations(keys_ms[-MAX_TEMPLATE_SIZE:])
        for original_ms in rng.choice(keys_ms, COPIES_PER_USER):
            matches.append(index.find_match(len(keys_ms), disguise(original_ms, rng), durations_ms))
    return matches


def compute_flag_rate(matches: Sequence[ReplayMatch]) -> float:
    return float(np.mean([match.replayed_seq is not None for match in matches]))


def print_rates(label: str, matches: Sequence[ReplayMatch]) -> None:
    near_copy_rate = np.mean([match.is_near_copy for match in matches])
    print(
        f"  {label:<38}{len(matches):>7,} probes {compute_flag_rate(matches):>9.3%} flagged"
        f"{near_copy_rate:>8.1%} excluded from adaptation"
    )


def main(paths: Sequence[str]) -> None:
    for path in paths:
        print(path)
        users = read_genuine_attempts(Path(path))
        print_rates("genuine", match_genuine_attempts(users))
        for label, disguise in DISGUISES.items():
            print_rates(label, match_copies(users, disguise))


if __name__ == "__main__":
    main(sys.argv[1:])
