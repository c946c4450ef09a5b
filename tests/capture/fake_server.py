"""A fake keyatlas server, with scripted verdicts and injectable failures."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import capture

RECORDER_PATH = Path(capture.__file__).parent / "browser" / "recorder.js"
TOKEN = "stand-in-token"


class FakeServer:
    def __init__(self):
        self.url = None
        self.password = "abcdef"
        self.verdicts = []  # one for each new attempt, as "verdict reason ..."; then "accepted"
        self.attempts = []
        self.heartbeats = []
        self.failure = None  # "down", "response lost", or a status to refuse attempts with
        self.post_count = 0
        self.failure_action = "step_up"  # the action for any verdict but "accepted"
        self._responses = {}

    def handle_request(self, path, body):
        if path == "password":
            return 200, {"text": self.password, "closing_return": True}
        if path == "heartbeats":
            self.heartbeats.append(body)
            return 204, None
        return self._handle_attempt(body)

    def _handle_attempt(self, body):
        self.post_count += 1
        if isinstance(self.failure, int):
            return self.failure, {"detail": "Not this one."}
        if body["id"] not in self._responses:
            self.attempts.append(body)
            verdict, *reasons = (self.verdicts.pop(0) if self.verdicts else "accepted").split()
            self._responses[body["id"]] = {
                "verdict": verdict,
                "reasons": reasons,
                "action": "allow" if verdict == "accepted" else self.failure_action,
            }
        return 200, self._responses[body["id"]]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fake_server = self.server.fake_server
        if self.path == "/recorder.js":
            return self._send(200, RECORDER_PATH.read_bytes(), "text/javascript")
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if fake_server.failure == "down":
            return None
        if self.headers["Authorization"] == f"Bearer {TOKEN}":
            status, payload = fake_server.handle_request(self.path.removeprefix("/api/v1/"), body)
        else:
            status, payload = 401, {"detail": "The token is not valid."}
        if fake_server.failure == "response lost" and self.path.endswith("attempts"):
            return None
        return self._send(status, json.dumps(payload).encode() if payload else b"")

    do_POST = do_GET

    def _send(self, status, content, content_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@contextmanager
def run_fake_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.fake_server = FakeServer()
        server.fake_server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.fake_server
        finally:
            server.shutdown()
