"""An HTTP server that keeps what it is sent, and answers as it is told."""

import json
import ssl
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers.ports import LOOPBACK


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    at: float
    port: int
    client: str | None
    status: int | None = None

    @property
    def id(self):
        return self.headers["ce-id"]

    @property
    def cluster(self):
        return self.headers["ce-subject"]

    @property
    def reason(self):
        return json.loads(self.body)["reason"]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        if len(body) < length:
            return  # the sender was killed
        headers = {name.lower(): value for name, value in self.headers.items()}
        peer = isinstance(self.connection, ssl.SSLSocket) and self.connection.getpeercert()
        client = peer["subject"][0][0][1] if peer else None
        request = Request(
            self.path, headers, body, time.monotonic(), self.client_address[1], client
        )
        self.server.requests.append(request)
        answer = self.server.answer(request)
        if answer is None:
            self.close_connection = True
            return
        request.status, more, text = answer if isinstance(answer, tuple) else (answer, {}, "")
        self.send_response(request.status)
        for name, value in {"Content-Length": len(text.encode()), **more}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_OPTIONS = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


class Listener(ThreadingHTTPServer):
    """`answer` gives a status, one with headers and a body, or None to hang up."""

    request_queue_size = 64

    def __init__(self, authority=None):
        """With an authority, it asks for mutual TLS."""
        super().__init__((LOOPBACK, 0), _Handler)
        self.requests, self.answer = [], lambda request: 202
        self.url = f"http{'s' if authority else ''}://{LOOPBACK}:{self.server_port}/fleet"
        if authority:
            identity = authority.issue_server()
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.certificate)
            tls.load_cert_chain(identity.certificate, identity.key)
            tls.verify_mode = ssl.CERT_REQUIRED
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A sender that is killed leaves its connections broken."""

    def taken(self):
        """Each cluster's reasons, repeats and all."""
        seen = {}
        for request in self.requests:
            if request.status == 202:
                seen.setdefault(request.cluster, []).append(request.reason)
        return seen
