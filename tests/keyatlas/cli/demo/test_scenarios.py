import ipaddress
from collections import Counter
from contextlib import suppress
from itertools import cycle

import numpy as np
import pytest

from capture.files.reader import read_attempts
from capture.simulation import simulate_typists
from keyatlas.cli.demo.dataset import build_dataset, build_simulated_dataset
from keyatlas.cli.demo.scenarios import Scenario
from keyatlas.core.demo_marker import DemoState, Scoreboard, Typist, parse_demo_typist
from keyatlas.core.errors import InvalidInputError
from keyatlas.features.verification.schemas import LoginSubmission
from tests.support.typists import write_attempts

DOCUMENTATION_NETWORKS = [
    ipaddress.ip_network(f"{n}.0/24") for n in ("192.0.2", "198.51.100", "203.0.113")
]


def build_table(tmp_path, subject_count, row_count):
    typists = simulate_typists(subject_count)
    return read_attempts([write_attempts(tmp_path / "rows.csv", typists, count=row_count)])


def collect_attempts(dataset, scenario_count=10**6, excluded=()):
    state = DemoState(
        source=dataset.source,
        rows_sent=[0] * len(dataset.subjects),
        scoreboard=Scoreboard(simulated=dataset.is_simulated),
    )
    names = {
        n: each.name for n, each in enumerate(dataset.subjects) if each.name and n not in excluded
    }
    verdicts = cycle(["accepted", "uncertain", "flagged", "accepted"])
    attempts = []
    while (
        state.scenes_played < scenario_count
        and (scenario := Scenario(dataset, state, names)).rows_left != 0
    ):
        generator = scenario.generate_attempts()
        with suppress(StopIteration):
            attempts.append(next(generator))
            while True:
                attempts.append(generator.send(next(verdicts)))
        state.scenes_played += 1
    return attempts


def count_rows(keys_ms):
    return Counter(np.array(each).tobytes() for each in keys_ms)


def test_scenarios_use_each_row_exactly_once(tmp_path):
    table = build_table(tmp_path, subject_count=9, row_count=90)
    dataset = build_dataset(table)
    attempts = collect_attempts(dataset)

    assert any(each.is_burst for each in attempts)
    sent = count_rows(each.body["keys"] for each in attempts)
    assert sent + count_rows(dataset.enrolment.keys_ms) == count_rows(table.keys_ms)
    assert len({each.body["id"] for each in attempts}) == len(attempts)


def test_build_dataset_enrols_first_half_and_no_impostor(tmp_path):
    table = build_table(tmp_path, subject_count=9, row_count=50)
    enrolment = build_dataset(table).enrolment

    assert Counter(enrolment.user) == {f"sim-0{n}": 25 for n in range(1, 9)}
    assert np.array_equal(enrolment.keys_ms[25:50], table.keys_ms[50:75])


def test_scenario_labels_each_attempt_with_true_typist(tmp_path):
    table = build_table(tmp_path, subject_count=9, row_count=60)
    subject_by_row = {
        keys.tobytes(): name for keys, name in zip(table.keys_ms, table.user, strict=True)
    }
    seen_typists = set()
    for each in collect_attempts(build_dataset(table)):
        name = subject_by_row[np.array(each.body["keys"]).tobytes()]
        kinds = {"sim-09": Typist.STRANGER, each.body["user"]: Typist.OWNER}
        assert (
            each.typist == kinds.get(name, Typist.COLLEAGUE) == parse_demo_typist(each.body["id"])
        )
        seen_typists.add(each.typist)
    assert len(seen_typists) == 3


def test_scenario_excludes_ineligible_user(tmp_path):
    table = build_table(tmp_path, subject_count=4, row_count=60)
    attempts = collect_attempts(build_dataset(table), excluded={0})

    assert {each.body["user"] for each in attempts} == {"sim-02", "sim-03"}
    assert not count_rows(each.body["keys"] for each in attempts) & count_rows(table.keys_ms[:60])


@pytest.mark.parametrize("subject_count", [1, 2])
def test_build_dataset_enrols_all_of_few_subjects(tmp_path, subject_count):
    dataset = build_dataset(build_table(tmp_path, subject_count, row_count=40))

    assert len(set(dataset.enrolment.user)) == subject_count
    assert len(collect_attempts(dataset)) == subject_count * 20


def test_build_dataset_rejects_too_few_rows(tmp_path):
    with pytest.raises(InvalidInputError, match="at least 40 usable rows"):
        build_dataset(build_table(tmp_path, subject_count=3, row_count=39))


def test_simulated_attempts_are_valid_and_use_documentation_addresses():
    dataset = build_simulated_dataset()
    attempts = collect_attempts(dataset, scenario_count=550)

    assert {each.typist for each in attempts} == set(Typist)
    for each in attempts:
        source = ipaddress.ip_address(LoginSubmission(**each.body).source)
        assert any(source in network for network in DOCUMENTATION_NETWORKS)


def test_simulated_attempts_are_deterministic():
    dataset = build_simulated_dataset()
    first_attempts = collect_attempts(dataset, scenario_count=50)

    assert collect_attempts(dataset, scenario_count=100)[: len(first_attempts)] == first_attempts


def test_genuine_attempts_cover_all_users_and_rarely_follow_impostors():
    dataset, last_typist, follows_impostor, genuine_names = build_simulated_dataset(), {}, [], set()
    for each in collect_attempts(dataset, scenario_count=800):
        name = each.body["user"]
        if each.typist == Typist.OWNER:
            follows_impostor.append(last_typist.get(name, Typist.OWNER) != Typist.OWNER)
            genuine_names.add(name)
        last_typist[name] = each.typist

    assert np.mean(follows_impostor) < 0.02
    assert genuine_names == set(dataset.enrolment.user)
