"""The parts of a command that the user is to paste into another terminal."""

import os
import shlex
import shutil
import sys
from pathlib import Path


def command() -> str:
    """After `make demo`, it is in a virtual environment that is not on the path."""
    beside_python = Path(sys.executable).with_name("fleetwire")
    if shutil.which("fleetwire") or not beside_python.exists():
        return "fleetwire"
    inside = beside_python.is_relative_to(Path.cwd())
    return shlex.quote(os.path.relpath(beside_python) if inside else str(beside_python))


def database(db: str) -> str:
    """A URL may hold a password."""
    return "URL" if "://" in db else shlex.quote(db)
