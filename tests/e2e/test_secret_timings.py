"""No route, page, export, feed or log discloses an own password's timings or key count.

The password has an unusual key count and is typed 100 times too slowly, so that its numbers occur
in no other output. A route or page that is added to its role test is covered here too.
"""

import io
import json
import re
import uuid
import zipfile
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from streamlit.testing.v1 import AppTest

from capture.simulation import simulate_typists
from dashboard import session
from dashboard.navigation import PAGES
from keyatlas.application import open_application
from keyatlas.core.clock import get_utc_now
from keyatlas.core.http.server_context import ServerContext, register_server_context
from keyatlas.core.listen_config import ListenConfig
from keyatlas.features.audit.evidence.schemas import EvidenceQuery
from keyatlas.features.audit.service.evidence import export_evidence
from keyatlas.features.audit.service.trail import export_trail
from keyatlas.features.auth.service.tokens import TOKEN_ROLES
from keyatlas.features.enrolment.service.invitations import reissue_link
from keyatlas.features.privacy.service.personal_data import (
    export_personal_data,
    release_personal_data,
)
from keyatlas.features.visualisation.service.own_passwords import read_own_password_map
from model.features import compute_durations
from tests.dashboard.test_roles import draw_page
from tests.keyatlas.server.test_roles import API
from tests.support.deployment import wait_until
from tests.support.enrolment import parse_link_secret
from tests.support.own_passwords import STAFF
from tests.support.typists import ENROLLED, build_login_body

pytestmark = pytest.mark.slow

NAME = ENROLLED[0].name
KEY_COUNT = 61
SLOWDOWN = 100
# The numbers of keys, of holds and gaps, and of event times.
REVEALING_LENGTHS = {KEY_COUNT, 2 * KEY_COUNT - 1, 2 * KEY_COUNT}
MAX_RANDOM_MATCHES = 8
GENUINE, IMPOSTOR = simulate_typists(2, KEY_COUNT)
SECRET_KEYS_MS = (
    SLOWDOWN
    * np.concatenate([GENUINE.generate_attempts(0, 7), IMPOSTOR.generate_attempts(0, 1)]).round()
)


@dataclass
class Traffic:
    """The stored own-password logins, and the texts that a running server gave, by source."""

    deployment: object
    logins: list[dict]
    outputs: dict[str, str]


def find_leaks(text, keys_ms=SECRET_KEYS_MS):
    """Return descriptions of what `text` reveals about the (n, K, 2) `keys_ms`."""
    numbers = {round(float(each)) for each in re.findall(r"(?<![\w.])\d+(?:\.\d+)?\b", text)}
    leaks = [
        f"timings of attempt {row}"
        for row, attempt_ms in enumerate(keys_ms)
        for values_ms in (attempt_ms.ravel(), compute_durations(attempt_ms[None])[0])
        if len(numbers & set(values_ms.round().tolist())) > MAX_RANDOM_MATCHES
    ]
    lengths = "|".join(map(str, REVEALING_LENGTHS))
    pattern = rf"\b(?:{lengths}) (?:key|char|hold|timing)"
    pattern += rf"|(?:key|length|press)\w*\W{{0,4}}(?:{lengths})\b(?!\.)"
    return leaks + re.findall(pattern, text)


def decode_content(content):
    """Return `content` as text, unpacking zip and Parquet, and naming each JSON list's length."""
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return "\n".join(decode_content(archive.read(name)) for name in archive.namelist())
    if content.startswith(b"PAR1"):
        return str(pq.read_table(pa.BufferReader(content)).to_pylist())
    text = content.decode(errors="replace")
    if not text.startswith("{") or "\n{" in text:
        return text
    lengths = []

    def record_lengths(fields):
        lengths.extend(len(value) for value in fields.values() if isinstance(value, list))
        return fields

    json.loads(text, object_hook=record_lengths)
    return f"{text} {' '.join(f'length {length}' for length in set(lengths))}"


def send_own_password_logins(site):
    """Enrol, then send a genuine, an impostor's, a replayed, a truncated and a pasted attempt."""
    entries = [{"keys": keys_ms.tolist()} for keys_ms in SECRET_KEYS_MS]
    entries += [entries[0], {"keys": entries[1]["keys"][:-1]}, {"problem": "pasted"}]
    for index, entry in enumerate(entries):
        body = {"id": uuid.uuid4().hex, "user": NAME, "credential_id": "secret label", **entry}
        yield site.post("/api/v1/attempts", json=body).raise_for_status()
        if index < 5 or index == 8:
            yield site.post("/api/v1/confirmations", json={"attempt_id": body["id"]})


def iter_read_requests(logins):
    """Yield the method, path and options of each GET route for each login, and Explore's POSTs."""
    for route in API:
        method, path = route.split()
        for login in logins if "{" in path or "sample" in path else logins[:1]:
            values = {"id": login["id"], "name": NAME, "seq": login["seq"]}
            url = re.sub(r"\{(\w+)\}", lambda match, v=values: str(v.get(match[1], 1)), path)
            options = API[route][1] if isinstance(API[route], tuple) else {}
            if method == "GET":
                yield method, url, options
            if route == "GET /explore/sample":
                yield method, url, {"params": {"attempt": login["seq"]}}
    yield "GET", "/explore/sample", {"params": {"user": NAME}}
    for action in ("projections", "exports", "suggestions"):
        yield "POST", f"/explore/{action}", {"json": {"attempts": [each["seq"] for each in logins]}}


@pytest.fixture(scope="module")
def traffic(copy_trained_deployment, tmp_path_factory):
    deployment, feed_path = copy_trained_deployment(), tmp_path_factory.mktemp("feed") / "all.jsonl"
    with deployment.serve() as server:
        clients = {role: server.api(role) for role in TOKEN_ROLES}
        deployment.run("feed", "add", feed_path, "--topic", "logins", "--topic", "alerts")
        responses = list(send_own_password_logins(clients["application"]))
        outputs = {"answers": "\n".join(response.text for response in responses)}
        logins = clients["admin"].get("/api/v1/attempts").json()["items"]
        deployment.call(release_personal_data, NAME)
        link = parse_link_secret(deployment.call(reissue_link, NAME).path)
        clients["enrollee"] = server.client(headers={"Authorization": f"Bearer {link}"})
        for role, client in clients.items():
            for index, (method, path, options) in enumerate(iter_read_requests(logins)):
                response = client.request(method, f"/api/v1{path}", **options)
                assert response.status_code < 500, (role, path, response.text)
                outputs[f"{role} {index} {method} {path}"] = decode_content(response.content)
        wait_until(lambda: feed_path.exists() and "pasted" in feed_path.read_text())
        outputs |= {"feed": feed_path.read_text(), "log": server.output}
        control = build_login_body(ENROLLED[1])
        control["keys"] = (SLOWDOWN * np.array(control["keys"])).tolist()
        clients["admin"].post("/api/v1/attempts", json=control)
        control_text = clients["admin"].get(f"/api/v1/attempts/{control['id']}").text
    # The same search finds the timings of the fixed password, which staff may read.
    assert find_leaks(control_text, np.array([control["keys"]]))
    return Traffic(deployment, logins, outputs)


@pytest.fixture(scope="module")
def context(traffic):
    with (
        open_application(traffic.deployment.data_directory) as application,
        register_server_context(ServerContext(application, ListenConfig())),
    ):
        yield application


def test_routes_feed_and_log_reveal_nothing(traffic):
    assert {"accepted", "flagged", "unscored"} <= {login["verdict"] for login in traffic.logins}
    leaks = {source: find_leaks(text) for source, text in traffic.outputs.items()}

    assert {source: found for source, found in leaks.items() if found} == {}
    assert not any("secret label" in text for text in traffic.outputs.values())


def test_logins_appear_in_feed_queue_and_explanation(traffic):
    def get_output(suffix):
        return "".join(text for source, text in traffic.outputs.items() if source.endswith(suffix))

    replayed = next(login for login in traffic.logins if "replay" in login["reasons"])

    assert replayed["id"] in traffic.outputs["feed"]
    assert f'"seq":{replayed["seq"]}' in get_output("/queue")
    assert "In total, typing took" in get_output(f"/live/attempts/{replayed['seq']}")


def test_exports_reveal_nothing(context):
    query = EvidenceQuery(get_utc_now() - timedelta(days=1), get_utc_now())
    evidence = export_evidence(context, STAFF, query, "http://localhost")
    contents = [*evidence.files.values(), export_personal_data(context, STAFF, NAME)]
    texts = [*map(decode_content, contents), export_trail(context, STAFF)]

    assert all("flagged" in text.lower() for text in texts)
    assert [find_leaks(text) for text in texts] == [[]] * len(texts)


def test_own_password_map_places_each_scored_login_at_its_risk(context, traffic):
    points = read_own_password_map(context, STAFF, NAME).points

    assert {point.id: np.hypot(point.x, point.y) for point in points} == {
        login["seq"]: pytest.approx(login["judged_score"])
        for login in traffic.logins
        if login["score"] is not None
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.module)
def test_page_reveals_nothing(context, traffic, monkeypatch, page):
    monkeypatch.setattr(session, "get_signed_in_actor", lambda *_: STAFF)
    flagged = next(login for login in traffic.logins if login["verdict"] == "flagged")
    app = AppTest.from_function(draw_page, args=[page.module], default_timeout=120)
    app.query_params.update(user=NAME, attempt=str(flagged["seq"]))
    app.run()

    assert not app.exception
    texts = [str(getattr(element, "proto", "")) for element in app.main]
    texts += [frame.value.to_csv() for frame in (*app.dataframe, *app.table)]
    assert find_leaks("\n".join(texts)) == []
