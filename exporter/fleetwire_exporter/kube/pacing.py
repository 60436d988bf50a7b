"""Reads a busy watch in bursts. Waking up for each change costs more than the change itself."""

import time
from collections.abc import Iterator
from socket import socket
from typing import cast

from urllib3 import BaseHTTPResponse
from urllib3.util import wait_for_read

BEAT_SECONDS = 0.05
_WAITED_SECONDS = 0.001
_CHUNK_BYTES = 1 << 18


def paced_chunks(response: BaseHTTPResponse) -> Iterator[bytes]:
    """A read that had to wait is held until the next beat, and more piles up behind it meanwhile.

    All watches keep one beat, so that their bursts go into one transaction.
    """
    while not response.closed:
        # Without this, a wait for the interpreter's lock would look like a wait for the hub.
        drained = not wait_for_read(cast(socket, response), timeout=0)
        began = time.monotonic()
        chunk = response.read1(_CHUNK_BYTES)
        if not chunk:
            return
        if drained and (now := time.monotonic()) - began > _WAITED_SECONDS:
            time.sleep(-now % BEAT_SECONDS)
        yield chunk
