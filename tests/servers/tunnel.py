"""A forward proxy that speaks HTTP CONNECT and SOCKS 5, and leads only to one loopback port."""

import base64
import select
import socket
import ssl
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import Self

from tests.servers.certificates import Identity
from tests.servers.ports import LOOPBACK


class Tunnel(ThreadingTCPServer):
    """`asked` has the `host:port` and the `user:password` of each connection."""

    daemon_threads = True

    def __init__(self, port: int, identity: Identity | None = None) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.address = f"{LOOPBACK}:{self.server_address[1]}"
        self.target = (LOOPBACK, port)
        self.asked: list[tuple[str, str]] = []
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity.certificate, identity.key)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(StreamRequestHandler):
    server: Tunnel

    def handle(self) -> None:
        self.server.asked.append(self._socks() if self.rfile.read(1) == b"\5" else self._connect())
        with suppress(OSError), socket.create_connection(self.server.target) as far:
            other = {self.connection: far, far: self.connection}
            while True:
                for ready in select.select(list(other), [], [])[0]:
                    if not (data := ready.recv(65536)):
                        return
                    other[ready].sendall(data)

    def _connect(self) -> tuple[str, str]:
        place, login = self.rfile.readline().split()[1], b""
        while line := self.rfile.readline().strip():
            if line.lower().startswith(b"proxy-authorization:"):
                login = base64.b64decode(line.split()[-1])
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return place.decode(), login.decode()

    def _socks(self) -> tuple[str, str]:
        """With a password, and for a host's name."""
        self._counted()
        self.wfile.write(b"\5\2")
        self.rfile.read(1)
        login = b":".join([self._counted(), self._counted()])
        self.wfile.write(b"\1\0")
        assert self.rfile.read(4) == b"\5\1\0\3"
        place = f"{self._counted().decode()}:{int.from_bytes(self.rfile.read(2))}"
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        return place, login.decode()

    def _counted(self) -> bytes:
        return self.rfile.read(self.rfile.read(1)[0])
