"""What the probes and the lag say of a `serve` that does not move."""

import re
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import urlsplit

import psycopg
import pytest

from fleetwire_consumers.globalhub.jobs import scheduler
from fleetwire_consumers.globalhub.web.access import Access
from fleetwire_consumers.globalhub.web.listener import Listener
from fleetwire_consumers.toolkit.stream import discovery
from fleetwire_runtime import watchdog
from fleetwire_runtime.probes import Address
from tests.globalhub.fleet import cluster, fields, prepare
from tests.servers.proxy import FaultProxy
from tests.servers.waiting import eventually
from tests.support import cluster_event, in_thread, probe

PATIENCE = 0.5


@pytest.fixture
def serve(fleet, postgres_url, monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE_SECONDS", PATIENCE)
    monkeypatch.setattr(scheduler, "_STUCK_SECONDS", PATIENCE, raising=False)
    monkeypatch.setattr(discovery, "DISCOVERY_SECONDS", 0.2)
    east, direct = fleet.hub("east"), urlsplit(prepare(postgres_url))
    east.publish(cluster("a"))
    east.emit(cluster_event("east", "a"), partition=0)
    with ExitStack() as stack:
        proxy = stack.enter_context(FaultProxy(direct.port))
        url = postgres_url.replace(f"{direct.hostname}:{direct.port}", proxy.address)
        global_hub = fleet.global_hub(url)
        listener = stack.enter_context(closing(Listener(Address("127.0.0.1", 0), Access())))
        stack.enter_context(listener.serving(url, global_hub.problems))
        stack.enter_context(in_thread(global_hub.run))
        stack.callback(proxy.heal)

        def ask(path):
            return probe(listener.address.port, path)

        def lag():
            series = rf'lag_records{{.*partition="0",topic="{east.events_topic}"}} (.*)'
            found = re.search(series, ask("/metrics")[1])  # not while the group rebalances
            return found and float(found[1])

        eventually(lambda: fields(postgres_url, "events", "cluster") and ask("/readyz")[0] == 200)
        yield SimpleNamespace(east=east, proxy=proxy, ask=ask, lag=lag)


def test_a_locked_table_shows_in_the_probes_and_the_lag(serve, postgres_url):
    with psycopg.connect(postgres_url) as holder:
        holder.execute("LOCK TABLE events")
        for count, name in enumerate("bc", 1):
            serve.east.emit(cluster_event("east", name), partition=0)
            eventually(lambda count=count: serve.lag() == count, timeout=30)
        eventually(lambda: "the reader of events has been stuck" in serve.ask("/readyz")[1])
        eventually(lambda: "the reader of events" in serve.ask("/healthz")[1])
        assert serve.ask("/healthz")[0] == serve.ask("/readyz")[0] == 503
    eventually(lambda: serve.ask("/healthz")[0] == serve.ask("/readyz")[0] == 200)
    eventually(lambda: serve.lag() == 0)

    with psycopg.connect(postgres_url) as holder:
        holder.execute("LOCK TABLE alerts")
        eventually(lambda: '"roll-ups and alerts" has been stuck' in serve.ask("/readyz")[1])


def test_an_outage_of_the_database_restarts_nothing(serve):
    for count, fault in enumerate([serve.proxy.go_silent, serve.proxy.cut], 1):
        fault()
        serve.east.emit(cluster_event("east", "b"), partition=0)
        eventually(lambda: serve.ask("/readyz")[0] == 503)
        eventually(lambda count=count: serve.lag() == count, timeout=30)
        until = time.monotonic() + 5 * PATIENCE
        while time.monotonic() < until:
            assert serve.ask("/healthz")[0] == 200
            time.sleep(0.05)
