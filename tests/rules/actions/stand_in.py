"""An HTTP server on loopback, for services that cannot run here."""

import json
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.servers.ports import LOOPBACK


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class StandIn:
    """A reply is `(status, body)` or `(status, body, headers)`; None hangs up without one.

    `scripted` holds the next replies, or functions that make them. After those, `answer` decides.
    """

    def __init__(self, identity=None):
        self.requests = []
        self.scripted = []
        self.ended = threading.Event()
        self._server = _Server((LOOPBACK, 0), _Handler)
        self._server.stand_in = self
        if identity:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(identity.certificate, identity.key)
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if identity else 'http'}://{LOOPBACK}:{self._server.server_port}"

    def answer(self, request):
        return 200, "ok"

    def reply_to(self, request):
        self.requests.append(request)
        reply = self.scripted.pop(0) if self.scripted else self.answer
        return reply(request) if callable(reply) else reply

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.ended.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, sent)
        reply = self.server.stand_in.reply_to(request)
        if reply is None:
            self.close_connection = True
            return
        status, body, *more = reply
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **dict(*more)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = _serve  # noqa: N815

    def log_message(self, *_):
        pass
