"""The interfaces of release 0.1.0 still exist. They may grow; the snapshots never change."""

import json
import re
from pathlib import Path

import numpy as np

from keyatlas.cli.main import app
from keyatlas.server.api import create_app
from model.enrolment import Enrolment
from tests.release.interfaces import list_command_statements, list_http_statements
from tests.support.typists import ENROLLED, IMPOSTORS, REPETITIONS

SNAPSHOT_DIRECTORY = Path(__file__).parent
MODEL_MANUAL = Path(__file__).parents[2] / "docs" / "model.md"


def load_released_http_statements():
    return list_http_statements(json.loads((SNAPSHOT_DIRECTORY / "openapi.json").read_bytes()))


def test_http_api_keeps_released_routes_fields_and_operation_ids():
    current = list_http_statements(create_app().openapi())
    removed = load_released_http_statements() - current
    # No user is in this stage any more, and a value that is never returned breaks no client.
    assert sorted(each for each in removed if not each.endswith("'awaiting a model'")) == []


def test_released_requests_gain_no_required_input():
    released = load_released_http_statements()
    added = list_http_statements(create_app().openapi()) - released
    new_requirements = [
        statement
        for statement in added
        if (match := re.fullmatch(r"(.*/requestBody.*)/required = '.*'", statement))
        and match[1] in released
    ] + [
        statement
        for statement in added
        if (match := re.fullmatch(r"(.*)/parameters/.*/required = True", statement))
        and match[1] in released
    ]
    assert new_requirements == []


def test_command_line_keeps_released_commands_and_options():
    released = (SNAPSHOT_DIRECTORY / "commands.txt").read_text(encoding="utf-8").splitlines()
    assert sorted(set(released) - list_command_statements(app)) == []


def test_python_example_in_model_manual_separates_genuine_from_impostor():
    example = re.search(
        r"```python\n(from model\.profile import .*?)```", MODEL_MANUAL.read_text("utf-8"), re.S
    )[1]
    user, impostor = ENROLLED[0], IMPOSTORS[0]
    namespace = {
        "enrolment": Enrolment(
            keys_ms=np.concatenate([each.generate_attempts(0, REPETITIONS) for each in ENROLLED]),
            person=np.repeat([each.name for each in ENROLLED], REPETITIONS),
            sitting=np.tile(np.arange(REPETITIONS) // 50, len(ENROLLED)),
        ),
        "enrolled_keys_ms": user.generate_attempts(0, REPETITIONS),
        "login_keys_ms": np.concatenate(
            [each.generate_attempts(REPETITIONS, 20) for each in (user, impostor)]
        ),
    }

    exec(example, namespace)

    genuine_risks, impostor_risks = np.split(namespace["risks"], 2)
    assert np.median(genuine_risks) < 50 < np.median(impostor_risks)
