"""Loopback ports that stay ours while a server is down."""

import random
import socket
from contextlib import ExitStack

LOOPBACK = "127.0.0.1"

# Below the ephemeral range, so that no outgoing connection takes the port of a stopped server.
CANDIDATES = range(15000, 32000)


def reserve_port(until: ExitStack) -> int:
    """Pick a free TCP port, which no other test process picks before `until` closes.

    The claim is a UDP socket of the same number. It is exclusive across processes and users,
    leaves the TCP port to the server, and ends with this process.
    """
    for port in random.SystemRandom().sample(CANDIDATES, 200):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind((LOOPBACK, port))
            with socket.socket() as probe:
                probe.bind((LOOPBACK, port))
        except OSError:
            claim.close()
        else:
            until.enter_context(claim)
            return port
    raise OSError(f"no free port in {CANDIDATES}")
