"""A frozen process does nothing more."""

import os
import signal
import subprocess
import sys
import time

from tests.servers.freezing import freeze
from tests.servers.waiting import eventually

# The signal goes to the main thread, which is the last to get a core.
SCRIBBLER = """
import hashlib, os, sys, threading
file, text = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND), bytes(100_000)
def scribble():
    while True:
        os.write(file, hashlib.sha256(text).digest()[:1])
for _ in range(4):
    threading.Thread(target=scribble).start()
os.nice(10)
hashlib.pbkdf2_hmac("sha256", b"", b"", 10**9)
"""


def test_no_thread_runs_on_after_a_freeze(tmp_path):
    file = tmp_path / "scribbles"
    file.touch()
    with subprocess.Popen([sys.executable, "-c", SCRIBBLER, file]) as process:
        try:
            for _ in range(5):
                grown = file.stat().st_size + 500
                eventually(lambda grown=grown: file.stat().st_size > grown)
                freeze(process.pid)
                size = file.stat().st_size
                time.sleep(0.1)
                assert file.stat().st_size == size
                os.kill(process.pid, signal.SIGCONT)
        finally:
            process.kill()
