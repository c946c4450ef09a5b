"""No request that can be made from the API's own description gets a 500."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from keyatlas.features.enrolment.invitee_list import Invitee
from keyatlas.features.enrolment.service.invitations import invite_users
from tests.support.deployment import TIMEOUT_S
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body

# Its pytest plugin gives all operations one test id, so that xdist would run only the first.
SCHEMATHESIS = Path(sys.executable).with_name("schemathesis")
OPTIONS = (
    "--phases=coverage,fuzzing",
    "--checks=not_a_server_error",
    "--max-examples=12",
    "--generation-deterministic",
    f"--request-timeout={TIMEOUT_S}",
    "--suppress-health-check=all",
    "--no-color",
)
# A made-up feed would send to a made-up host, or write to a made-up path.
EXCLUDED_ROUTES = {"enrollee": "^(?!.*/enrolment)", "admin": "/enrolment|^POST /api/v1/feeds"}


@pytest.fixture(scope="module")
def tokens(server):
    api = server.api()
    for number in range(5):
        api.post(
            "/api/v1/attempts", json=build_login_body(IMPOSTORS[0], number, user=ENROLLED[0].name)
        )
    [invitation] = server.deployment.call(invite_users, [Invitee("invited")])
    return {
        "admin": server.deployment.create_token("admin"),
        "enrollee": invitation.path.split("#")[1],
    }


@pytest.mark.parametrize("role", EXCLUDED_ROUTES)
def test_api_returns_no_server_error_for_generated_requests(server, tokens, role, tmp_path):
    paths = server.api().get("/api/openapi.json").json()["paths"]
    names = [f"{method.upper()} {path}" for path, methods in paths.items() for method in methods]
    included_names = [name for name in names if not re.search(EXCLUDED_ROUTES[role], name)]
    command = [SCHEMATHESIS, "run", f"{server.url}/api/openapi.json", *OPTIONS]
    command += [f"--header=Authorization: Bearer {tokens[role]}"]
    command += [f"--include-name={name}" for name in included_names]
    command += ["--report=har", "--report-har-path=exchanges.har"]

    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)

    assert result.returncode == 0, result.stdout + result.stderr + server.output
    assert f"Tested: {len(included_names)}\n" in result.stdout
    assert "Traceback" not in server.output
    exchanges = json.loads((tmp_path / "exchanges.har").read_bytes())["log"]["entries"]
    bodies = [each["response"]["content"].get("text") or "" for each in exchanges]
    assert any('"detail"' in body for body in bodies)
    assert not any("Traceback" in body for body in bodies)
