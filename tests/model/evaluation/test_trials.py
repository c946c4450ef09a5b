from itertools import groupby

import numpy as np

from model.evaluation.splits import make_folds
from model.evaluation.trials import TrialKind, build_trials, interleave_trials
from tests.model.evaluation.data import simulate_enrolment

DATA = simulate_enrolment([60] * 10)
SPLIT = make_folds(DATA)[0]
USER = SPLIT.users[0]


def test_build_trials_selects_rows_by_kind():
    trials = build_trials(SPLIT)[USER]
    actual = {
        kind: (set(DATA.person[trials.select_rows(kind)]), set(trials.select_rows(kind) % 60))
        for kind in TrialKind
    }
    test_indices = set(range(30, 60))
    assert actual == {
        TrialKind.GENUINE: ({USER}, test_indices),
        TrialKind.NOVICE: (set(SPLIT.impostors), set(range(5))),
        TrialKind.PRACTISED: (set(SPLIT.impostors), test_indices),
        TrialKind.INSIDER: (set(SPLIT.users) - {USER}, test_indices),
    }


def test_interleave_trials_keeps_genuine_order_and_impostor_runs():
    stream = interleave_trials(build_trials(SPLIT)[USER], DATA.person, np.random.default_rng(0))
    np.testing.assert_array_equal(stream.select_rows(TrialKind.GENUINE), SPLIT.test_rows[USER])
    assert len(stream.select_rows(TrialKind.PRACTISED)) == 30
    runs = [run for run, _ in groupby(zip(stream.kind, DATA.person[stream.rows], strict=True))]
    attacks = [run for run in runs if run[0] != TrialKind.GENUINE]
    assert len(attacks) == len(set(attacks)) == 2 * len(SPLIT.impostors)
    assert len(runs) > len(attacks) + 1
