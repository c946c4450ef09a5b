import pytest

from tests.model.population import ENROLLED_TYPISTS, train_quick_model


@pytest.fixture(scope="session")
def population_model():
    return train_quick_model(ENROLLED_TYPISTS, effort=0.1)
