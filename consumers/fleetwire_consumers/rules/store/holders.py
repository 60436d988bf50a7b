"""Names the process that holds a lease, and tells when it is sure to have ended."""

import os
import socket
import uuid
from pathlib import Path


def new_holder() -> str:
    return f"{socket.gethostname()} {os.getpid()} {_process_table()} {uuid.uuid4().hex}"


def has_ended(holder: str) -> bool:
    """Known only of a process beside ours. It spares a restart the wait for its own lease."""
    match holder.split(" "):
        case [host, pid, table, _] if table and (host, table) == _here():
            try:
                os.kill(int(pid), 0)
            except OSError as error:
                return isinstance(error, ProcessLookupError)
    return False


def _here() -> tuple[str, str]:
    return socket.gethostname(), _process_table()


def _process_table() -> str:
    """Containers may share a host's name, and still not see each other's processes."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return ""
