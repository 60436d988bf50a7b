"""Fleetwire's own processes, kept running as a Deployment would keep them."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tests.servers.local import Command, LocalServer
from tests.servers.ports import LOOPBACK
from tests.support import probe

_PUBLISHING = re.compile(r"^fleetwire_exporter_publishing\{.*\} 1", re.MULTILINE)


class Replica(LocalServer):
    def __init__(self, command: Command) -> None:
        super().__init__()
        self.exits: list[str] = []
        """The status and last words of each exit that no fault asked for."""
        self._port = self._reserve_port()
        self._arguments = [*command, "--listen", f"{LOOPBACK}:{self._port}"]
        self._attended = threading.RLock()

    def is_ready(self) -> bool:
        return True  # faults also hit a process that is still starting

    def serves(self) -> bool:
        return probe(self._port, "/readyz")[0] == 200

    def leads(self) -> bool:
        return bool(_PUBLISHING.search(probe(self._port, "/metrics")[1]))

    @contextmanager
    def unattended(self) -> Iterator[None]:
        with self._attended:
            self.revive()
            yield

    def revive(self) -> None:
        if self._attended.acquire(blocking=False):
            if not self.running:
                last_words = self.log_path.read_text().strip().rpartition("\n")[2]
                self.exits.append(f"status {self._process.returncode}: {last_words}")
                self.start()
            self._attended.release()

    def _prepare(self) -> None:
        """There is nothing to fetch."""

    def _command(self) -> Command:
        return self._arguments


def supervise(replicas: Sequence[Replica], stop: threading.Event) -> None:
    while not stop.wait(0.2):
        for replica in replicas:
            replica.revive()
