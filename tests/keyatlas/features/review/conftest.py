import shutil

import pytest

from capture.files.reader import read_attempts
from keyatlas.application import open_application
from keyatlas.features.enrolment.service.importing import import_attempts
from tests.keyatlas.features.review.harness import NAMES, ReviewHarness
from tests.support.deployment import Deployment
from tests.support.typists import write_attempts


@pytest.fixture(scope="package")
def enrolled_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("review")
    table = read_attempts([write_attempts(directory / "few.csv", count=2, names=NAMES)])
    Deployment(directory / "home").call(import_attempts, table)
    return directory / "home"


@pytest.fixture
def review_deployment(enrolled_directory, tmp_path):
    """A closed data directory that knows `NAMES`, and has no model."""
    return Deployment(shutil.copytree(enrolled_directory, tmp_path / "home"))


@pytest.fixture
def harness(review_deployment):
    with open_application(review_deployment.data_directory) as context:
        yield ReviewHarness(context)
