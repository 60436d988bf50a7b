"""The exporter's memory through a broker outage, while the hub keeps changing. Linux only.

Run from the checkout: .venv/bin/python -m benchmarks.outage [SECONDS]
"""

import itertools
import re
import sys
import time
from pathlib import Path

from tests.exporter.faults.rig import names, own_rig
from tests.servers.waiting import eventually

CLUSTERS = 100
CHANGES_A_SECOND = 50
SAMPLE_SECONDS = 15


def report(exporter, moment):
    status = Path(f"/proc/{exporter.process.pid}/status").read_text()
    memory, threads = (int(re.search(rf"{key}:\s+(\d+)", status)[1]) for key in ("RSS", "Threads"))
    print(f"{moment:<32} RSS {memory / 1024:6.1f} MiB  {threads} threads", flush=True)


def keep_changing(rig, exporter, clusters, seconds):
    """Each change takes one cluster up or down. Returns the transitions that were made."""
    made = {cluster.name: [] for cluster in clusters}
    began, samples = time.monotonic(), 1
    for count, cluster in enumerate(itertools.cycle(clusters), start=1):
        down = len(made[cluster.name]) % 2
        (cluster.silent if down else cluster.available)(count)
        rig.client.replace_status(cluster.kind, cluster.name, cluster.status)
        made[cluster.name].append("Unavailable" if down else "Available")
        elapsed = time.monotonic() - began
        if elapsed >= samples * SAMPLE_SECONDS:
            report(exporter, f"{elapsed:.0f} s out, {count} changes")
            samples += 1
        if elapsed >= seconds:
            break
        time.sleep(max(0, count / CHANGES_A_SECOND - elapsed))
    return made


def check_events(rig, made):
    """Each cluster's last event is its last change, and none has more events than changes."""
    published = rig.transitions()
    for name, words in made.items():
        seen = published.get(name, [])
        assert seen[-1:] == words[-1:], (name, seen, words)
        assert len(seen) <= len(words), (name, seen, words)


def main(seconds=150):
    with own_rig() as rig:
        clusters = rig.add_clusters(*names(CLUSTERS))
        with rig.process() as exporter:
            report(exporter, "before")
            rig.kafka.kill()
            made = keep_changing(rig, exporter, clusters, seconds)
            rig.kafka.start()
            began = time.monotonic()
            rig.add_clusters("last")
            eventually(lambda: "last" in rig.transitions(), timeout=120, interval=0.5)
            report(exporter, f"caught up after {time.monotonic() - began:.1f} s")
            print(f"{sum(map(len, made.values()))} changes gave {len(rig.events()) - 1} events")
            check_events(rig, made)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
