"""The socket, and the server on it. Binding is quick: the web stack is imported when it runs."""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from fleetwire_consumers.globalhub.web.access import Access
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.probes import Address, Problems, is_loopback

DEFAULT_ADDRESS = Address("127.0.0.1", 8080)

_DRAIN_SECONDS = 3


class Tls(NamedTuple):
    certificate: Path
    key: Path | None
    """None if it is in the certificate's file."""

    def check(self) -> None:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            files = " and ".join(str(file) for file in self if file)
            wrong = "expected a PEM certificate and its unencrypted key"
            cause = wrong if isinstance(error, ssl.SSLError) else error.strerror
            raise Failure(f"cannot serve TLS with {files}: {cause}") from None


class Listener:
    def __init__(self, address: Address | None, access: Access, tls: Tls | None = None) -> None:
        """With no `address` it takes the default one or, if that is in use, a free port."""
        wanted = address or DEFAULT_ADDRESS
        access.require_for(wanted)
        if tls:
            tls.check()
        self._access, self._tls = access, tls
        self._socket = _bound(wanted) if address else _bound_or_beside(wanted)
        self.address = wanted._replace(port=self._socket.getsockname()[1])
        self.url = f"{'https' if tls else 'http'}://{self.address}/"

    def close(self) -> None:
        self._socket.close()

    @contextmanager
    def serving(
        self, database: str, problems: Problems, stale_after: timedelta | None = None
    ) -> Iterator[None]:
        """In the background. The database need not be there yet."""
        import uvicorn

        from fleetwire_consumers.globalhub.web.app import make_app
        from fleetwire_consumers.globalhub.web.state import AppState

        on_loopback = is_loopback(self.address.host)
        state = AppState(database, problems, self._access, on_loopback, stale_after)
        config = uvicorn.Config(
            make_app(state),
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,  # a trusted proxy is known by its own address
            ws="none",
            timeout_graceful_shutdown=_DRAIN_SECONDS,
            ssl_certfile=self._tls.certificate if self._tls else None,
            ssl_keyfile=self._tls.key if self._tls else None,
        )
        config.load()
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([self._socket],), name="web")
        with closing(state), file.watching() if (file := self._access.file) else nullcontext():
            thread.start()
            try:
                yield
            finally:
                state.closing = server.should_exit = True
                thread.join()


def _bound(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        bound = socket.create_server(address, family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise Failure(f"cannot listen on {address}: {cause}") from None
    # Connections inherit it. Without, a small answer waits 40 ms behind its own headers.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound


def _bound_or_beside(address: Address) -> socket.socket:
    with suppress(Failure):
        return _bound(address)
    return _bound(address._replace(port=0))
