"""The life of a server process on this machine."""

import os
import signal
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from tests.servers.freezing import freeze
from tests.servers.ports import reserve_port
from tests.tiers import need_server

Command = Sequence[str | Path]

# Remembers the last line of process ids it was sent. Its input closes however this process ends,
# even by SIGKILL, which no exit handler would see.
JANITOR = """
while read -r line; do pids=$line; done
[ -z "$pids" ] || { kill -KILL $pids; sleep 1; }
rm -rf "$1"
"""


class ServerFailed(RuntimeError):
    """A server did not start. The message ends with the tail of its log."""


class LocalServer(ABC):
    """A server whose ports and data last across stops and starts, until `close`."""

    start_timeout = 120
    stop_timeout = 30
    stop_signal = signal.SIGTERM

    def __init__(self) -> None:
        need_server()
        self.directory = Path(tempfile.mkdtemp(prefix=f"fleetwire-{type(self).__name__}-"))
        self.log_path = self.directory / "server.log"
        self._process: subprocess.Popen[bytes] | None = None
        self._prepared = False
        self._cleanup = ExitStack()
        self._janitor = self._cleanup.enter_context(
            subprocess.Popen(
                ["/bin/sh", "-c", JANITOR, "janitor", self.directory],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
        )

    @abstractmethod
    def _prepare(self) -> None:
        """Fetch the program and lay out its files, before the first start."""

    @abstractmethod
    def _command(self) -> Command: ...

    @abstractmethod
    def is_ready(self) -> bool: ...

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pids(self) -> list[int]:
        return [self._process.pid] if self.running else []

    def start(self) -> Self:
        """Start the server unless it runs, and wait until it serves."""
        if not self._prepared:
            self._prepare()
            self._prepared = True
        if not self.running:
            self._spawn(self._command())
        deadline = time.monotonic() + self.start_timeout
        while not self.is_ready():
            if not self.running:
                raise self._failure(f"exited with status {self._process.returncode}")
            if time.monotonic() > deadline:
                self.kill()
                raise self._failure(f"was not ready in {self.start_timeout} s")
            time.sleep(0.1)
        return self

    def stop(self) -> None:
        """Shut down cleanly, or by force if that takes too long."""
        if self.running:
            self.thaw()
            self._process.send_signal(self.stop_signal)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(self.stop_timeout)
        self.kill()

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        if self._process:
            self._process.wait()
        self._tell_janitor([])

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        # The parent comes first, or it could start a child that the list lacks.
        for pid in self.pids[:1]:
            freeze(pid)
        for pid in self.pids[1:]:
            freeze(pid)
        # Frozen children would not notice that their parent is gone.
        self._tell_janitor(self.pids)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)
        self._tell_janitor(self.pids[:1])

    def close(self) -> None:
        """End the server for good: delete its data and give up its ports."""
        self.kill()
        self._cleanup.close()

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def _reserve_port(self) -> int:
        return reserve_port(until=self._cleanup)

    def _process_options(self) -> dict[str, Any]:
        return {}

    def _spawn(self, command: Command) -> None:
        with self.log_path.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches the tests, which then end the server
                **self._process_options(),
            )
        self._tell_janitor([self._process.pid])

    def _run(self, command: Command) -> None:
        """Run a set-up step to its end."""
        self._spawn(command)
        if status := self._process.wait(self.start_timeout):
            raise self._failure(f"could not be set up (status {status})")

    def _signal(self, number: signal.Signals) -> None:
        for pid in self.pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def _tell_janitor(self, pids: list[int]) -> None:
        if not self._janitor.stdin.closed:
            self._janitor.stdin.write(f"{' '.join(map(str, pids))}\n".encode())

    def _failure(self, what: str) -> ServerFailed:
        tail = "\n".join(self.log_path.read_text(errors="replace").splitlines()[-40:])
        return ServerFailed(f"{type(self).__name__} {what}. Its log ends:\n{tail}")
