"""A webhook receiver on 127.0.0.1 that can refuse connections, hang or return any status."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook


class Receiver:
    """Binds its port on creation, and refuses connections until `listen` is called."""

    def __init__(self):
        self.requests = []
        self.status, self.headers = 204, {}
        self.body = b""
        self.check_request = lambda path, headers, body: self.status
        self.before_response = lambda: None
        self._released = threading.Event()
        self._listening = False
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._create_handler(), False)
        self._server.server_bind()
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/hook/path-secret"

    def use_tls(self, context):
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.origin, self.url = (each.replace("http", "https") for each in (self.origin, self.url))
        return self

    def listen(self):
        self._server.server_activate()
        self._listening = True
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def suspend_responses(self):
        self.before_response = self._released.wait
        return self

    def release(self):
        self._released.set()

    def close(self):
        self.release()
        if self._listening:
            self._server.shutdown()
        self._server.server_close()

    @property
    def ids(self):
        return [headers["webhook-id"] for headers, _ in self.requests]

    @property
    def payloads(self):
        return [json.loads(body) for _, body in self.requests]

    def verify_requests(self, secret):
        return [Webhook(secret).verify(body, headers) for headers, body in self.requests]

    def _create_handler(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                length = int(self.headers.get("content-length", 0))
                body = self.rfile.read(length)
                if len(body) < length:  # the sender was killed
                    return
                receiver.requests.append((dict(self.headers), body))
                receiver.before_response()
                self.send_response(receiver.check_request(self.path, self.headers, body))
                for header in {**receiver.headers, "content-length": len(receiver.body)}.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(receiver.body)

            do_GET = do_CONNECT = do_POST

            def log_message(self, *_):
                pass

        return Handler
