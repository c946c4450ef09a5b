import pytest

from model.training import TrainingSettings, train
from tests.model.mapping.typists import EFFORT, ENROLLED_TYPISTS, build_enrolment


@pytest.fixture(scope="session")
def model():
    return train(build_enrolment(ENROLLED_TYPISTS), TrainingSettings(effort=EFFORT))
