"""Measure the enrolment guard: genuine entries rejected, and takeovers by a link's holder.

python benchmarks/enrolment_guard.py FILE [--enrolled 200] [--trained-users 41] [--effort 1]
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import typer

from capture.files.reader import read_attempts
from model.arrays import Floats
from model.bundle import Model
from model.enrolment import Enrolment, group_rows_by_label
from model.enrolment_guard import TypistChangeDetector, compute_excess
from model.profile import Profile, build_profile_from_log, score
from model.training import TrainingSettings, train
from model.verdict import compute_thresholds

SITTING_SIZE = 50
IMPOSTOR_ENTRY_COUNT = 100
LOGIN_COUNT = 25
MIN_TAKEOVER_LOGINS = 19
IMPOSTORS_PER_USER = 4


@dataclass(frozen=True)
class SubmissionResult:
    """`keys_ms` is the (n, K, 2) enrolment afterwards. Retracted entries count as rejected."""

    keys_ms: Floats
    rejected_count: int
    is_blocked: bool


def build_enrolled_profile(model: Model, keys_ms: Floats) -> Profile:
    return build_profile_from_log(model, keys_ms, np.zeros(len(keys_ms), np.bool_))


def submit_entries(
    model: Model, enrolled_ms: Floats, entries_ms: Floats, *, stop_before_block: bool = False
) -> SubmissionResult:
    """Submit one sitting. After a block, all its remaining entries are rejected."""
    kept, detector = list(enrolled_ms), TypistChangeDetector(len(enrolled_ms))
    reference = build_enrolled_profile(model, enrolled_ms)
    for keys_ms in entries_ms:
        if detector.should_advance_reference(len(kept), is_new_sitting=False):
            detector.reference_count = len(kept)
            reference = build_enrolled_profile(model, np.array(kept))
        if detector.observe_entry(compute_excess(model, reference, keys_ms)):
            kept.append(keys_ms)
        if detector.has_detected_change:
            kept = kept if stop_before_block else kept[: detector.reference_count]
            break
    rejected_count = len(enrolled_ms) + len(entries_ms) - len(kept)
    return SubmissionResult(np.array(kept), rejected_count, detector.has_detected_change)


def is_taken_over(model: Model, enrolled_ms: Floats, logins_ms: Floats) -> bool:
    risks = score(model, build_enrolled_profile(model, enrolled_ms), model.encode(logins_ms))
    return bool(np.count_nonzero(risks <= compute_thresholds().accept) >= MIN_TAKEOVER_LOGINS)


def report_genuine_entries(model: Model, users_ms: list[Floats], enrolled: int) -> None:
    """A blocked sitting is lost, and then repeated as a top-up."""
    results, entry_count = [], 0
    for own_ms in users_ms:
        kept_ms = own_ms[:enrolled]
        for start in range(enrolled, len(own_ms), SITTING_SIZE):
            sitting_ms = own_ms[start : start + SITTING_SIZE]
            results.append(result := submit_entries(model, kept_ms, sitting_ms))
            kept_ms = np.concatenate([kept_ms, sitting_ms]) if result.is_blocked else result.keys_ms
            entry_count += len(sitting_ms)
    rejected_rate = sum(result.rejected_count for result in results) / entry_count
    blocked_count = sum(result.is_blocked for result in results)
    print(f"Genuine entries rejected: {rejected_rate:.2%} of {entry_count}")
    print(f"Genuine sittings blocked: {blocked_count} of {len(results)}")


def report_takeovers(model: Model, users_ms: list[Floats], enrolled: int) -> None:
    outcomes = []
    for index, own_ms in enumerate(users_ms):
        for offset in range(1, IMPOSTORS_PER_USER + 1):
            impostor_ms = users_ms[(index + offset) % len(users_ms)]
            logins_ms, before_ms = impostor_ms[-LOGIN_COUNT:], own_ms[:enrolled]
            entries_ms = impostor_ms[:-LOGIN_COUNT][-IMPOSTOR_ENTRY_COUNT:]
            result = submit_entries(model, before_ms, entries_ms)
            stopped = submit_entries(model, before_ms, entries_ms, stop_before_block=True)
            unguarded_ms = np.concatenate([before_ms, entries_ms])
            enrolments_ms = (unguarded_ms, result.keys_ms, stopped.keys_ms)
            takeovers = [is_taken_over(model, each, logins_ms) for each in enrolments_ms]
            outcomes.append([result.is_blocked, *takeovers])
    labels = (
        "Impostors blocked",
        "Takeovers without the guard",
        "Takeovers",
        "Takeovers by an impostor who stops just before the block",
    )
    for label, count in zip(labels, np.sum(outcomes, axis=0), strict=True):
        print(f"{label}: {count} of {len(outcomes)}")


def main(file: Path, enrolled: int = 200, trained_users: int = 41, effort: float = 1) -> None:
    """Train on the first `enrolled` repetitions of the first `trained_users` users of `file`."""
    table = read_attempts([file])
    typed = table.usable_in_typed_order
    users_ms = [
        table.keys_ms[typed[rows]] for rows in group_rows_by_label(table.user[typed]).values()
    ]
    users_ms = [own_ms for own_ms in users_ms if len(own_ms) > enrolled]
    enrolment = Enrolment(
        np.concatenate([own_ms[:enrolled] for own_ms in users_ms[:trained_users]]),
        np.repeat(np.arange(trained_users).astype(str), enrolled),
        np.tile(np.arange(enrolled) // SITTING_SIZE, trained_users),
    )
    model = train(enrolment, TrainingSettings(effort=effort, with_map=False))
    report_genuine_entries(model, users_ms, enrolled)
    report_takeovers(model, users_ms, enrolled)


if __name__ == "__main__":
    typer.run(main)
