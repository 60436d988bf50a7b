"""How long a standby exporter takes to publish after its leader is killed, or stopped cleanly.

Run from the checkout: .venv/bin/python -m benchmarks.failover [ROUNDS]
"""

import signal
import sys
import time
import uuid
from contextlib import ExitStack

from tests.exporter.faults.rig import own_rig
from tests.servers.waiting import eventually


def handover(rig, leader, number):
    """Seconds from the signal until a read_committed consumer sees a change made after it."""
    name = uuid.uuid4().hex[:8]
    began = time.monotonic()
    leader.stop(number)
    rig.add_clusters(name)
    eventually(lambda: name in rig.transitions(), timeout=120, interval=0.1)
    return time.monotonic() - began


def main(rounds=3):
    with own_rig() as rig, ExitStack() as processes:
        leader = processes.enter_context(rig.process("--leader-elect"))
        eventually(lambda: rig.state_topic in rig.kafka.topics() and rig.is_synced())
        for number in (signal.SIGKILL, signal.SIGTERM):
            seconds = []
            for _ in range(rounds):
                standby = processes.enter_context(rig.process("--leader-elect"))
                seconds.append(handover(rig, leader, number))
                leader = standby
            print(number.name, *(f"{each:.1f} s" for each in seconds), sep="  ", flush=True)
        assert len(rig.events()) == 2 * rounds


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
