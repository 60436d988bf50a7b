"""PgBouncer, pooling by transaction."""

import os
import shutil
from urllib.parse import urlsplit

from tests.servers.local import Command, LocalServer
from tests.servers.ports import LOOPBACK
from tests.servers.postgres import Postgres, unprivileged
from tests.servers.programs import give_up


def _program() -> str:
    if found := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin"):
        return found
    return give_up("pgbouncer is not installed; .ci/run installs it from Debian's package")


class PgBouncer(Postgres, LocalServer):
    """In front of the database at `url`. Its clients take turns in `sessions` sessions."""

    def __init__(self, url: str, sessions: int = 20) -> None:
        self._program = _program()
        LocalServer.__init__(self)
        self._behind = urlsplit(url)
        self._sessions = sessions
        self.port = self._reserve_port()
        Postgres.__init__(self, f"postgresql://pooled@{LOOPBACK}:{self.port}/pooled")

    def _prepare(self) -> None:
        url = self._behind
        server = {
            "host": url.hostname,
            "port": url.port,
            "dbname": url.path[1:],
            "user": url.username,
            "password": url.password,
        }
        lines = [
            "[databases]",
            "pooled = " + " ".join(f"{name}={value}" for name, value in server.items() if value),
            "[pgbouncer]",
            f"listen_addr = {LOOPBACK}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
            f"default_pool_size = {self._sessions}",
            "server_round_robin = 1",  # else a lone client would keep getting the same session
        ]
        (self.directory / "pgbouncer.ini").write_text("\n".join([*lines, ""]))
        if user := unprivileged():
            os.chown(self.directory, user["user"], user["group"])

    def _process_options(self) -> dict[str, object]:
        return unprivileged()

    def _command(self) -> Command:
        return [self._program, "pgbouncer.ini"]
