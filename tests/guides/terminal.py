"""One bash on a pseudo-terminal, since logs and tables look different in a pipe."""

import os
import pty
import re
import signal
import subprocess
import termios
import threading
from contextlib import suppress

from tests.servers.waiting import eventually

_STYLE = re.compile(r"\x1b\[[\d;]*m|\r")


class Terminal:
    """It has none of the developer's variables or files, so it can reach no cluster of theirs."""

    def __init__(self, folder, programs):
        self.folder = folder
        self._printed = bytearray()
        self._screen, device = pty.openpty()
        termios.tcsetwinsize(device, (50, 200))
        path = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
        self._shell = subprocess.Popen(
            ["bash", "-eu", "-o", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=device,
            stderr=device,
            bufsize=0,
            cwd=folder,
            env={"PATH": path, "HOME": str(folder), "LANG": "C.UTF-8", "TERM": "xterm"},
            start_new_session=True,
        )
        os.close(device)
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def output(self):
        return _STYLE.sub("", bytes(self._printed).decode(errors="replace"))

    def run(self, commands):
        """Returns at the next prompt. Every command must succeed."""
        typed = self.folder / ".typed"
        typed.write_text(commands)
        self._shell.stdin.write(b"source ~/.typed </dev/null; rm ~/.typed\n")
        eventually(lambda: not typed.exists() or self._shell.poll() is not None)
        if typed.exists():
            raise RuntimeError(f"exit status {self._shell.returncode} from\n{commands}")

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)  # with its background jobs
        self._shell.communicate()

    def _listen(self):
        # Linux ends a terminal's output with an error.
        with os.fdopen(self._screen, "rb", buffering=0) as screen, suppress(OSError):
            while chunk := screen.read(65536):
                self._printed += chunk
