import numpy as np
import pytest

from capture.files.reader import read_attempts
from model.decision import Probe, UserState, decide_attempt
from model.enrolment import Enrolment
from model.evaluation.accuracy import evaluate_accuracy
from model.evaluation.context import EvaluationContext
from model.evaluation.estimate import average_over_users
from model.evaluation.forgery import evaluate_forgery
from model.evaluation.splits import concatenate_rows, make_folds
from model.training import TrainingSettings, train
from model.verdict import compute_thresholds


@pytest.fixture(scope="module")
def folds(cmu_file):
    """All five folds, since a few close pairs of people decide the metrics of any one."""
    table = read_attempts([cmu_file])
    splits = make_folds(Enrolment(table.keys_ms, table.user.astype(str), table.sitting))
    settings = TrainingSettings(effort=0.5, with_map=False)
    return [
        EvaluationContext.from_split(train(s.get_enrolment(), settings), s, compute_thresholds())
        for s in splits
    ]


def test_normalisation_meets_target_fmr_on_unseen_impostors(folds):
    risks = np.concatenate(
        [
            fold.score_rows(
                fold.build_user_profile(user),
                concatenate_rows(map(fold.split.test_rows.get, fold.split.impostors)),
            )
            for fold in folds
            for user in fold.split.users
        ]
    )
    for rate in (0.001, 0.01, 0.05):
        assert rate / 3 < np.mean(risks <= compute_thresholds(rate).accept) < 2 * rate


def test_train_gives_low_error_rates_at_half_effort(folds):
    metrics = average_over_users(
        evaluate_accuracy(folds[0], seed=0).metrics | evaluate_forgery(folds[0])
    )
    assert metrics["eer_practised"] < 0.035
    assert metrics["genuine_accepted"] > 0.88
    assert metrics["forgery_alone"] <= 0.1


@pytest.mark.parametrize("session_length", [None, 1, 100])
def test_decide_attempt_stops_most_guessers_whatever_the_session(folds, session_length):
    fold, passing_count, accepted_count = folds[0], 0, 0
    for user in fold.split.users:
        profile = fold.build_user_profile(user)
        for impostor in fold.split.impostors:
            risks = fold.score_rows(profile, fold.split.test_rows[impostor][:100]).tolist()
            if min(risks) > fold.thresholds.accept:
                continue
            state, verdicts = UserState(profile), set()
            for seq, risk in enumerate(risks):
                session = session_length and str(seq // session_length)
                probe = Probe(seq, risk, time_s=seq, session=session)
                result, state = decide_attempt(state, probe, fold.thresholds)
                verdicts.add(result.verdict)
            passing_count += 1
            accepted_count += "accepted" in verdicts
    assert accepted_count < passing_count / 4
