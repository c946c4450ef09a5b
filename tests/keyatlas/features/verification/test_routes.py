import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body, build_typical_body

ATTEMPTS_PATH = "/api/v1/attempts"


@pytest.fixture(scope="module")
def api(server):
    return server.api("analyst")


def test_post_attempt_accepts_genuine_and_flags_impostor(api):
    genuine = api.post(ATTEMPTS_PATH, json=build_typical_body(ENROLLED[0])).json()
    impostor = api.post(
        ATTEMPTS_PATH, json=build_typical_body(IMPOSTORS[0], user=ENROLLED[0].name)
    ).json()
    assert (genuine["verdict"], impostor["verdict"]) == ("accepted", "flagged")
    assert 0 <= genuine["score"] < 50 < impostor["score"] <= 100
    assert "unlike_profile" in impostor["reasons"]


def test_post_attempt_hides_score_and_coordinates_from_agent(server):
    response = server.api("agent").post(ATTEMPTS_PATH, json=build_login_body(ENROLLED[1]))
    assert set(response.json()) == {"id", "verdict", "reasons", "action"}


def test_get_attempt_returns_request_and_response_fields(api):
    body = build_login_body(ENROLLED[1], 1, id="a/b c?d", session="s")
    response = api.post(ATTEMPTS_PATH, json=body).json()
    stored = api.get(f"{ATTEMPTS_PATH}/a%2Fb%20c%3Fd").json()
    assert response.pop("action") == "allow"  # the policy's answer, which is not stored
    assert stored | response | body == stored


def test_post_attempt_is_idempotent_under_concurrency(api):
    body = build_login_body(ENROLLED[2])
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda _: api.post(ATTEMPTS_PATH, json=body).json(), range(8)))
    assert all(response == responses[0] for response in responses)
    assert len(api.get(ATTEMPTS_PATH, params={"user": body["user"]}).json()["items"]) == 1


def test_post_attempt_rejects_reused_id(api):
    body = build_login_body(ENROLLED[1], 2)
    assert api.post(ATTEMPTS_PATH, json=body).is_success
    other_body = build_login_body(ENROLLED[1], 3, id=body["id"])
    assert api.post(ATTEMPTS_PATH, json=other_body).status_code == 409


@pytest.mark.parametrize("role", ["agent", "analyst"])
def test_post_attempt_is_idempotent_across_encodings(server, role):
    api = server.api(role)
    body = build_login_body(IMPOSTORS[1], len(role), user=ENROLLED[5].name, device="José")
    body["typed_at"] = "2026-01-02T03:04:05+01:00"
    original = api.post(ATTEMPTS_PATH, json=body)
    for encoding in ("utf-8-sig", "utf-16"):
        content = json.dumps(body, ensure_ascii=False).encode(encoding)
        retry = api.post(
            ATTEMPTS_PATH, content=content, headers={"Content-Type": "application/json"}
        )
        assert (retry.status_code, retry.json()) == (200, original.json())


def test_get_attempts_paginates_newest_first(api):
    sent = [
        api.post(ATTEMPTS_PATH, json=build_login_body(ENROLLED[3], n)).json()["id"]
        for n in range(5)
    ]
    query = {"user": ENROLLED[3].name.upper(), "limit": 3}
    first = api.get(ATTEMPTS_PATH, params=query).json()
    second = api.get(ATTEMPTS_PATH, params={**query, "cursor": first["next"]}).json()
    assert [item["id"] for item in first["items"] + second["items"]] == sent[::-1]
    assert second["next"] is None


def test_post_attempt_ignores_time_origin(api):
    body = build_typical_body(ENROLLED[4], may_teach=False)
    shifted_keys = [[time + 1.8e12 for time in key] for key in body["keys"]]
    first = api.post(ATTEMPTS_PATH, json=body).json()
    second = api.post(ATTEMPTS_PATH, json={**body, "id": "later", "keys": shifted_keys}).json()
    assert (second["x"], second["y"]) == pytest.approx((first["x"], first["y"]), abs=1e-3)


def test_post_attempt_discards_timings_of_wrong_key_count(api):
    body = build_login_body(ENROLLED[5])
    response = api.post(ATTEMPTS_PATH, json={**body, "keys": body["keys"][:7]}).json()
    assert (response["verdict"], response["reasons"]) == ("unscored", ["wrong_key_count"])
    assert api.get(f"{ATTEMPTS_PATH}/{body['id']}").json()["keys"] is None


def test_post_attempt_does_not_store_unknown_name(server, api):
    body = build_login_body(ENROLLED[5], user="hunter2-by-mistake")
    response = api.post(ATTEMPTS_PATH, json=body).json()
    assert (response["verdict"], response["reasons"]) == ("unscored", ["unknown_user"])
    stored = api.get(f"{ATTEMPTS_PATH}/{body['id']}").json()
    assert (stored["user"], stored["keys"]) == (None, None)
    files = [path for path in server.deployment.path.rglob("*") if path.is_file()]
    assert not any(b"hunter2" in path.read_bytes() for path in files)


@pytest.mark.parametrize(
    ("last_key", "cause"),
    [
        ([9000, 8990], "release"),
        ([9000, float("nan")], "finite"),
        ([9000, float("inf")], "finite"),
        ([9000], "keys"),
        ([9000, "9100"], "number"),
        ([-5, 100], "press"),
    ],
)
def test_post_attempt_rejects_invalid_timings_with_cause(api, last_key, cause):
    body = build_login_body(ENROLLED[5])
    body["keys"][-1] = last_key
    headers = {"Content-Type": "application/json"}
    response = api.post(ATTEMPTS_PATH, content=json.dumps(body), headers=headers)
    assert response.status_code == 422
    assert cause in response.json()["detail"].lower()
    assert api.get(f"{ATTEMPTS_PATH}/{body['id']}").status_code == 404


def test_post_attempt_rejects_oversized_body(api):
    assert api.post(ATTEMPTS_PATH, json={"id": "x" * 100_000}).status_code == 413


def test_api_docs_make_no_external_request(server, browser):
    with server.page(browser, "/api/v1/health", role=None) as page:
        requested_urls = []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto("/api/docs")
        page.get_by_text("/api/v1/attempts").first.wait_for()
    assert all(url.startswith((server.url, "data:")) for url in requested_urls)
