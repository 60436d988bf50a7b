"""PostgreSQL."""

import os
import signal
import subprocess
import time
import uuid
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import psycopg

from tests.servers import fetch
from tests.servers.local import Command, LocalServer, ServerFailed
from tests.servers.ports import LOOPBACK
from tests.servers.waiting import eventually

NOBODY = 65534


class Postgres:
    """A server that runs, whoever started it. The user in `url` may create databases."""

    def __init__(self, url: str) -> None:
        self.url = url

    def is_ready(self) -> bool:
        try:
            self._execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self) -> str:
        """Create an empty database and return its URL."""
        name = f"fleetwire_test_{uuid.uuid4().hex[:12]}"
        self._execute(f"CREATE DATABASE {name}")
        return urlsplit(self.url)._replace(path=f"/{name}").geturl()

    def drop_database(self, url: str) -> None:
        self._execute(f"DROP DATABASE IF EXISTS {urlsplit(url).path[1:]} WITH (FORCE)")

    def _execute(self, statement: str) -> list[tuple[Any, ...]]:
        with psycopg.connect(self.url, autocommit=True, connect_timeout=10) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []


class PostgresServer(Postgres, LocalServer):
    """Without `fsync`, data survives a killed server but not a power cut, which no test makes."""

    stop_signal = signal.SIGINT  # on SIGTERM it would wait for its clients to leave

    def __init__(self, *, fsync: bool = False) -> None:
        LocalServer.__init__(self)
        self.port = self._reserve_port()
        self._fsync = fsync
        Postgres.__init__(self, f"postgresql://postgres@{LOOPBACK}:{self.port}/postgres")

    @property
    def pids(self) -> list[int]:
        # Each backend leaves the process group, so a signal to the group would miss it.
        return [pid for parent in super().pids for pid in (parent, *_children(parent))]

    def start(self) -> Self:
        # The backends of a killed server can hold its shared memory a moment longer.
        for _ in range(10):
            try:
                return super().start()
            except ServerFailed as failure:
                if "old server processes" not in str(failure):
                    raise
                time.sleep(0.2)
        return super().start()

    def close(self) -> None:
        self.stop()  # a kill would leak a System V memory segment
        super().close()

    def come_back_read_only(self) -> None:
        (self.directory / "data/standby.signal").touch()
        self.start()

    def _prepare(self) -> None:
        self._prefix = fetch.postgres()
        if _is_root():
            # PostgreSQL refuses root, and no other user may be able to reach root's cache.
            self._prefix = fetch.clone(self._prefix, self.directory / "program")
            os.chown(self.directory, NOBODY, NOBODY)
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale"]
        self._run([self._prefix / "bin/initdb", *options, "--no-sync", "data"])

    def _process_options(self) -> dict[str, Any]:
        return unprivileged()

    def _command(self) -> Command:
        return [
            self._prefix / "bin/postgres",
            *("-D", "data"),
            f"--listen_addresses={LOOPBACK}",
            f"--port={self.port}",
            f"--fsync={self._fsync}",
            "--unix_socket_directories=",
            "--dynamic_shared_memory_type=mmap",  # in the data directory, so a kill leaks none
        ]


class Standby(PostgresServer):
    """A streaming copy of a running server. What is committed while it is stopped, it lacks."""

    def __init__(self, primary: PostgresServer) -> None:
        super().__init__()
        self._primary = primary

    def make_synchronous(self) -> None:
        self._primary._execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self._primary._execute("SELECT pg_reload_conf()")
        state = "SELECT sync_state FROM pg_stat_replication"
        eventually(lambda: self._primary._execute(state) == [("sync",)])

    def catch_up(self) -> None:
        [(written,)] = self._primary._execute("SELECT pg_current_wal_flush_lsn()")
        eventually(lambda: self._execute(f"SELECT pg_last_wal_replay_lsn() >= '{written}'")[0][0])

    def promote(self) -> None:
        assert self.start()._execute("SELECT pg_promote()") == [(True,)]

    def _prepare(self) -> None:
        self._prefix = self._primary._prefix
        if _is_root():
            os.chown(self.directory, NOBODY, NOBODY)
        options = ["--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        self._run([self._prefix / "bin/pg_basebackup", "--dbname", self._primary.url, *options])


def unprivileged() -> dict[str, Any]:
    """The options of a process that refuses to run as root."""
    return {"user": NOBODY, "group": NOBODY, "extra_groups": []} if _is_root() else {}


def _is_root() -> bool:
    return os.geteuid() == 0


def _children(parent: int) -> list[int]:
    listing = Path(f"/proc/{parent}/task/{parent}/children")
    if listing.exists():
        pids = listing.read_text()
    else:
        pids = subprocess.run(["pgrep", "-P", str(parent)], capture_output=True, text=True).stdout
    return [int(pid) for pid in pids.split()]
