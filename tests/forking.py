"""Runs the `fleetwire` command in a fork of a process that has done its imports already.

Those are most of what a short command costs. `make quick` does so. `make test` starts a new
interpreter for each command, except in the tests that ask for `forked_commands`.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fleetwire.cli import main

_STREAMS = ("stdin", "stdout", "stderr")
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        "alembic.command",
        "fleetwire.cli.commands.export",
        "fleetwire.cli.app",
        "fleetwire_consumers.globalhub.service",
        "fleetwire_consumers.rules.runner",
        "fleetwire_exporter.service",
        "typer.rich_utils",
    ]
)


def run_forked(arguments, *, env, timeout, input="", cwd="."):
    """As `subprocess.run` would, with its output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in _STREAMS)
        stdin.write_text(input)
        fork = _FORKS.Process(target=_command, args=(arguments, env, Path(cwd).resolve(), folder))
        fork.start()
        fork.join(timeout)
        if fork.is_alive():
            fork.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        output = stdout.read_text(), stderr.read_text()
    return subprocess.CompletedProcess(arguments, fork.exitcode, *output)


def _command(arguments, env, cwd, folder):
    for number, name in enumerate(_STREAMS):
        os.dup2(os.open(Path(folder, name), os.O_RDWR | os.O_CREAT), number)
    sys.stdin = sys.__stdin__ = os.fdopen(0)  # multiprocessing has put /dev/null there
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(cwd)
    sys.argv = ["fleetwire", *arguments]
    main()
