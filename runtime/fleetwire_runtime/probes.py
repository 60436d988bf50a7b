"""Serves /healthz, /readyz and /metrics for a service."""

import socket
import socketserver
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from typing import Any, NamedTuple, Self

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from fleetwire_runtime import watchdog
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

Problems = Callable[[], Sequence[str]]
"""Says why a service is not ready. It is called from another thread, as is `before_scrape`."""


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """`host:port`. With no host it is loopback."""
        host, _, port = text.strip().rpartition(":")
        if not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"{text!r} is not an address such as 127.0.0.1:8080")
        return cls(host.strip("[]") or "127.0.0.1", int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(
        self, address: Address, problems: Problems, before_scrape: Callable[[], None]
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        self.problems = problems
        self.before_scrape = before_scrape
        super().__init__(address, _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a probe was not answered", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/healthz":
                self._judge(watchdog.hopeless())
            case "/readyz":
                self._judge([*self.server.problems(), *watchdog.stuck()])
            case "/metrics":
                self.server.before_scrape()
                self._reply(200, generate_latest(), CONTENT_TYPE_LATEST)
            case _:
                self._reply(404, b"try /healthz, /readyz or /metrics\n")

    def _judge(self, problems: Sequence[str]) -> None:
        self._reply(503 if problems else 200, "\n".join([*(problems or ["ok"]), ""]).encode())

    def _reply(self, status: int, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Probes come every few seconds, and are not worth a line each."""


@contextmanager
def serve_probes(
    address: Address | None, problems: Problems, before_scrape: Callable[[], None] = lambda: None
) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        server = _Server(address, problems, before_scrape)
    except OSError as error:
        raise Failure(f"cannot listen on {address}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
        log.info("serving probes", address=str(Address(address.host, server.server_address[1])))
        try:
            yield
        finally:
            server.shutdown()
