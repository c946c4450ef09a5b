import pytest

from model.evaluation.context import EvaluationContext
from model.evaluation.splits import make_folds
from model.training import TrainingSettings, train
from model.verdict import compute_thresholds
from tests.model.evaluation.data import simulate_enrolment


@pytest.fixture(scope="session")
def fold():
    split = make_folds(simulate_enrolment([120] * 8))[0]
    model = train(split.get_enrolment(), TrainingSettings(effort=0.05))
    return EvaluationContext.from_split(model, split, compute_thresholds())
