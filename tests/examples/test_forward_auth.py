"""The nginx example, run by the system's nginx in front of a small application, with Chromium."""

import json
import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from keyatlas.features.configuration.service.initialisation import initialise_deployment
from keyatlas.features.policy.service import set_policy
from keyatlas.features.verification.service.logins import list_logins
from tests.support.browser import require_program
from tests.support.deployment import TIMEOUT_S, reserve_port, wait_until
from tests.support.typing_replay import ChromiumKeyboard
from tests.support.typists import ENROLLED, IMPOSTORS, build_typical_body

EXAMPLE = Path(__file__).parents[2] / "examples" / "forward_auth" / "nginx.conf"
PASSWORD = "proxy password"
NEW_USER = "jsmith"
NGINX_TEMPLATE = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    {site}
}}
"""


class EchoHandler(BaseHTTPRequestHandler):
    """The protected application. It shows the request that it received."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        echo = {"path": self.path, "body": body, "headers": dict(self.headers)}
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(json.dumps(echo).encode())

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def application_port():
    with ThreadingHTTPServer(("127.0.0.1", 0), EchoHandler) as application:
        threading.Thread(target=application.serve_forever, daemon=True).start()
        yield application.server_port
        application.shutdown()


@pytest.fixture(scope="module")
def origin(server, application_port, tmp_path_factory):
    """The origin of nginx. Only ports, the password file and the token differ from the example."""
    nginx = require_program("nginx", "/usr/sbin/nginx")
    directory, port = tmp_path_factory.mktemp("nginx"), reserve_port()
    names = [NEW_USER, *(typist.name for typist in ENROLLED)]
    (directory / "users").write_text("".join(f"{name}:{{PLAIN}}{PASSWORD}\n" for name in names))
    site = EXAMPLE.read_text()
    for old, new in {
        ":8080;": f":{port};",
        ":8501;": f":{server.port};",
        ":3000;": f":{application_port};",
        "/etc/nginx/wiki.htpasswd": str(directory / "users"),
        "KEYATLAS_TOKEN": server.deployment.create_token("application"),
    }.items():
        site = site.replace(old, new)
    (directory / "nginx.conf").write_text(NGINX_TEMPLATE.format(site=site))
    origin = f"http://localhost:{port}"
    server.deployment.call(initialise_deployment, {})
    server.deployment.call(set_policy, "wiki", mode="enforce", origins=[origin])
    command = [nginx, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process:

        def is_listening():
            assert process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(is_listening)
            yield origin
        finally:
            process.terminate()


@contextmanager
def open_page(browser, url, name, **options):
    credentials = {"username": name, "password": PASSWORD}
    with browser.new_context(http_credentials=credentials, **options) as context:
        page = context.new_page()
        page.goto(url)
        yield page


def type_phrase(page, typist):
    expect(page.locator("#phrase")).to_be_focused()
    page.wait_for_load_state()
    ChromiumKeyboard(page).type(".tie5Roanl\n", build_typical_body(typist)["keys"])


def read_echo(page):
    expect(page.locator("body")).to_contain_text('"headers"')
    return json.loads(page.locator("body").inner_text())


def test_new_user_consents_types_and_reaches_requested_page(server, browser, origin):
    with open_page(browser, f"{origin}/page?a=1&b=2", NEW_USER) as page:
        page.get_by_role("button", name="I agree").click()
        type_phrase(page, IMPOSTORS[0])
        echo = read_echo(page)

    assert echo["path"] == "/page?a=1&b=2"
    [login] = server.deployment.call(list_logins, user=NEW_USER).items
    assert login.reasons == ["still_enrolling"]


def test_enrolled_user_posts_to_application_which_gets_no_token(browser, origin):
    with open_page(browser, origin, ENROLLED[0].name) as page:
        type_phrase(page, ENROLLED[0])
        read_echo(page)
        echo = page.evaluate("fetch('/save', {method: 'POST', body: 'text'}).then(r => r.json())")

    assert (echo["path"], echo["body"]) == ("/save", "text")
    assert "X-Keyatlas-Token" not in echo["headers"]


def test_impostor_is_denied_despite_own_user_header(browser, origin):
    impostor = ENROLLED[2]
    headers = {"X-Keyatlas-User": impostor.name}
    with open_page(browser, origin, ENROLLED[1].name, extra_http_headers=headers) as page:
        type_phrase(page, impostor)
        expect(page.get_by_role("heading")).to_have_text("We could not verify you")
        page.goto(origin)
        expect(page.get_by_role("heading")).to_have_text("Typing check")


@pytest.mark.parametrize("path", ["/", "/_keyatlas/challenge"])
def test_wrong_proxy_password_reaches_nothing(origin, path):
    auth = (ENROLLED[0].name, "wrong")

    assert (
        httpx.get(origin + path, auth=auth, timeout=TIMEOUT_S, trust_env=False).status_code == 401
    )


def test_example_does_not_forward_step_up_path(origin):
    with httpx.Client(auth=(NEW_USER, PASSWORD), timeout=TIMEOUT_S, trust_env=False) as client:
        assert client.get(f"{origin}/_keyatlas-step-up").status_code == 404


def test_challenge_started_by_client_is_answered_in_browser(server, browser, origin):
    agent, user = server.api("agent"), ENROLLED[3]
    link = agent.post("/api/v1/challenges", json={"user": user.name}).json()

    with open_page(browser, link["url"], user.name) as page:
        type_phrase(page, user)
        expect(page.get_by_role("heading")).to_have_text("Done")

    assert agent.get(f"/api/v1/challenges/{link['id']}").json()["verdict"] == "accepted"
