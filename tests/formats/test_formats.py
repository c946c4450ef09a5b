"""A data directory of each released format opens whole. The samples are never made again."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from keyatlas.application import open_application
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.auth.credentials import authenticate_bearer
from keyatlas.features.auth.sign_in import sign_in
from keyatlas.features.enrolment.service.repetitions import read_enrolment
from keyatlas.features.feeds.service.feeds import list_feeds
from keyatlas.features.review.service.cases import count_cases
from keyatlas.features.verification.service.logins import list_logins
from keyatlas.features.verification.service.rederivation import rederive_all
from tests.support.deployment import ACCOUNT_PASSWORD, Deployment
from tests.support.logins import send_login_body
from tests.support.typists import ENROLLED, build_typical_body

SAMPLE_SHA256 = {1: "9f2565a7caf820c106a3aaf0f68b38a2c0381f5823afb9cfa7473a64ffd1f92b"}


@pytest.mark.parametrize(("version", "expected"), SAMPLE_SHA256.items())
def test_sample_archive_is_byte_for_byte_as_released(version, expected):
    archive = Path(__file__).with_name(f"format-{version}.zip")
    assert hashlib.sha256(archive.read_bytes()).hexdigest() == expected


@pytest.mark.parametrize("version", SAMPLE_SHA256)
def test_sample_data_directory_opens_whole(version, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{version}.zip"), tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    with open_application(Deployment(tmp_path / "home").data_directory) as context:
        with context.database.read() as cursor:
            for table, count in expected["rows"].items():
                assert len(cursor.connection.table(table)) >= count, table
        assert verify_trail(context, CLI_ACTOR, expected["head"]).problems == ()

        analyst = authenticate_bearer(context.config, expected["token"])
        logins = list_logins(context, analyst).items
        assert [[n.id, n.user, n.verdict, n.score, n.keys] for n in logins] == expected["logins"]
        assert rederive_all(context, analyst).matched == sum(n.score is not None for n in logins)
        assert count_cases(context, analyst)["impostor"] == 1
        assert len(list_feeds(context, CLI_ACTOR)) == 1

        assert sign_in(context, "reader", ACCOUNT_PASSWORD, "192.0.2.1")
        newcomer = authenticate_bearer(context.config, expected["invitation"])
        assert read_enrolment(context, newcomer).done == 5
        assert send_login_body(context, build_typical_body(ENROLLED[1], 10)).verdict == "accepted"
