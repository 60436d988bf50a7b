"""How long every page and API list takes on a large fleet, while `serve` is ingesting.

Run from the checkout: .venv/bin/python -m benchmarks.pages [--help]
"""

import argparse
import itertools
import json
import math
import os
import tempfile
import time
from contextlib import ExitStack

import urllib3

from benchmarks.pages_history import BigFleet
from fleetwire_consumers.globalhub.queries import LISTS
from fleetwire_consumers.globalhub.web.pages.frame import PATH_OF_LIST
from tests.globalhub.fleet import Fleet
from tests.servers.kafka import KafkaServer
from tests.servers.ports import reserve_port
from tests.servers.postgres import PostgresServer
from tests.servers.waiting import eventually
from tests.support import Service, in_thread, probe

PAGES = [
    *("/", "/provisioning", "/compliance", "/report"),
    *("/clusters/hub-0/cluster-0000", "/policies/sec/policy-00"),
    *PATH_OF_LIST.values(),
    *(f"/api/v1/{name}" for name in LISTS),
]
FILTERED = [
    *("/?selector=env%3Dprod", "/compliance?selector=env%3Dprod", "/compliance?since=365d"),
    *("/clusters?selector=env%3Dprod&sort=-since", "/clusters?search=0001"),
    *("/verdicts?compliance=NonCompliant", "/verdicts?asOf=20d", "/verdicts?sort=-since"),
    *("/changes?since=30d&until=20d", "/events?reason=Imported", "/events?selector=env%3Dprod"),
    *("/events?cluster=cluster-0001", "/events?policy=policy-01", "/events?search=nowhere"),
]
_TICK_SECONDS = 0.2


def measure(kafka, database, options):
    """Yields each size of history, the times by path, and the flips a second meanwhile."""
    fleet = Fleet(kafka)
    big = BigFleet(fleet, options.clusters, options.policies, options.events)
    big.publish_state()
    for histories in options.histories:
        big.publish_installs(histories)
        fleet.serve_once(database)
        big.load_history(database, histories)
        with ExitStack() as stack:
            port, flips = reserve_port(until=stack), []
            flags = ("--db", database, "--listen", f"127.0.0.1:{port}")
            stack.enter_context(Service("serve", *fleet.flags, *flags))
            eventually(lambda port=port: probe(port, "/readyz")[0] == 200, timeout=120)
            _check(port, big)
            stack.enter_context(
                in_thread(lambda stop, flips=flips: _flip(big, options.rate, flips, stop))
            )
            eventually(lambda port=port: _rows(port, "events?since=5s"), timeout=120)
            began, before = time.monotonic(), sum(flips)
            times = {path: [] for path in PAGES + FILTERED}
            for path in list(times) * (options.rounds + 1):
                times[path].append(_timed(port, path))
            rate = (sum(flips) - before) / (time.monotonic() - began)
            assert _rows(port, "events?since=30s"), "ingest fell behind"
        yield histories, {path: sorted(each[1:]) for path, each in times.items()}, rate


def _flip(big, rate, flips, stop):
    began = time.monotonic()
    for tick, hub in enumerate(itertools.cycle(big.hubs)):
        if stop.wait(max(began + tick * _TICK_SECONDS - time.monotonic(), 0)):
            return
        flips.append(big.flip(hub, math.ceil(rate * _TICK_SECONDS)))


def _get(port, path):
    response = urllib3.request("GET", f"http://127.0.0.1:{port}{path}", timeout=300, retries=False)
    assert response.status == 200, f"{path}: {response.status} {response.data[:300]}"
    return response.data.decode()


def _timed(port, path):
    began = time.perf_counter()
    _get(port, path)
    return 1000 * (time.perf_counter() - began)


def _rows(port, question):
    return json.loads(_get(port, f"/api/v1/{question}"))["items"]


def _check(port, big):
    """The bulk-loaded history must answer as a real one would."""
    assert sum(hub["clusters"] for hub in _rows(port, "hubs")) == len(big.clusters)
    then = _rows(port, "compliance?asOf=20d&compliance=NonCompliant&limit=10000")
    assert len(then) == min(big.violations, 10_000)
    _, *points = _get(port, "/compliance?since=20d&csv=trend").splitlines()
    assert points[0].split(",")[2] == str(big.violations)
    assert {point.split(",")[-1] for point in points} == {str(len(big.replicas))}


def parse(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=3500)
    parser.add_argument("--policies", type=int, default=50)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--histories", type=int, nargs="+", default=[1, 10], help="times --events")
    parser.add_argument("--rate", type=int, default=100, help="verdicts that change in a second")
    parser.add_argument("--rounds", type=int, default=20, help="requests of each path")
    both = ["sqlite", "postgres"]
    parser.add_argument("--databases", nargs="+", choices=both, default=both)
    return parser.parse_args(arguments)


def main():
    options = parse()
    for name in options.databases:
        with ExitStack() as stack:
            kafka = stack.enter_context(KafkaServer(jvm_flags=["-Xmx1g"]))
            if name == "postgres":
                database = stack.enter_context(PostgresServer(fsync=True)).new_database()
            else:
                database = f"{stack.enter_context(tempfile.TemporaryDirectory())}/fleetwire.db"
            for histories, times, rate in measure(kafka, database, options):
                print(f"\n{name}, {histories * options.events:,} events, {rate:.0f} flips a second")
                print(f"load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores\n   p50    p95 ms")
                for path, each in times.items():
                    p50, p95 = (each[math.ceil(len(each) * part) - 1] for part in (0.5, 0.95))
                    print(f"{p50:6.0f} {p95:6.0f}  {path}", flush=True)


if __name__ == "__main__":
    main()
