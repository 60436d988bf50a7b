"""On a real API server: the exporter's CPU at a steady rate, and a change's way to a consumer."""

import base64
import http.client
import math
import ssl
import time
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import NamedTuple

import yaml
from msgspec import json

from benchmarks.contenders import Fleetwire, Plain, wait_for
from benchmarks.hubs import Truth, story_of, verdict_in
from benchmarks.measuring import Meter, Samples, parser, show
from benchmarks.tap import Tap, check_transitions, transition_in
from fleetwire.simulator.stage import stamp
from fleetwire.simulator.writer import HubWriter
from fleetwire.simulator.writes import MANAGED_CLUSTER, POLICY
from tests.servers.api_server import ApiServer
from tests.servers.kafka import KafkaServer
from tests.servers.kube_client import OWN_CRDS

TINY = ["--runs", "1", "--clusters", "3", "--policies", "4", "--seconds", "0.3"]
_WRITERS = 8
_HISTORY = 10


class Written(NamedTuple):
    at: float
    """When the request was sent."""
    transition: tuple[str, str, str]


class Drift:
    """Turns verdicts over, each in one write. The histories are full, as on a hub of some age."""

    def __init__(self, server, clusters, policies):
        self._port = server.port
        config = yaml.safe_load(server.kubeconfig_path.read_text())
        self._token = config["users"][0]["user"]["token"]
        authority = config["clusters"][0]["cluster"]["certificate-authority-data"]
        self._trust = ssl.create_default_context(cadata=base64.b64decode(authority).decode())
        self._replicas, verdicts, managed = [], {}, 0
        writer = HubWriter(server.kubeconfig_path)
        for write in story_of("hub", clusters, policies)[0].baseline():
            managed += write.kind is MANAGED_CLUSTER
            verdicts.update(filter(None, [found := verdict_in(write)]))
            status, name = write.object.get("status", {}), write.object["metadata"]["name"]
            drifts = found and found[1] == "Compliant" and len(status["details"]) == 1
            for _ in range(_HISTORY if drifts else 0):
                _turn_over(status, name)
            writer.apply(write)
            if drifts:
                # With field managers to keep track of, the server is too slow for 300 a second.
                untracked = {"metadata": {"managedFields": [{}]}}
                self._replicas.append(server.client.patch("Policy", name, untracked, found[0][0]))
        self.truth = Truth(verdicts, managed, 0)

    def play(self, rate, seconds):
        """The writes, and the rate that the server allowed."""
        began, count = time.monotonic(), math.ceil(rate * seconds)
        writers = min(_WRITERS, len(self._replicas))
        with ThreadPoolExecutor(writers) as pool:
            shares = [
                pool.submit(
                    self._write,
                    self._replicas[first::writers],
                    [began + number / rate for number in range(first, count, writers)],
                )
                for first in range(writers)
            ]
        written = [each for share in shares for each in share.result()]
        return written, count / max(time.monotonic() - began, seconds)

    def _write(self, replicas, times):
        # A light client, since it shares the cores with what is measured.
        connection = http.client.HTTPSConnection("127.0.0.1", self._port, context=self._trust)
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/json",
        }
        written = []
        for turn, due in enumerate(times):
            replica = replicas[turn % len(replicas)]
            metadata, status = replica["metadata"], replica["status"]
            cluster, name = metadata["namespace"], metadata["name"]
            _turn_over(status, name)
            time.sleep(max(due - time.monotonic(), 0))
            transition = (cluster, name.partition(".")[2], status["compliant"])
            written.append(Written(time.monotonic(), transition))
            path = f"{POLICY.path(cluster)}/{name}/status"
            connection.request("PUT", path, json.encode(replica), headers)
            response = connection.getresponse()
            answer = json.decode(response.read())
            assert response.status == 200, answer
            metadata["resourceVersion"] = answer["metadata"]["resourceVersion"]
        connection.close()
        return written


def _turn_over(status, name):
    [detail] = status["details"]
    verdict = "NonCompliant" if status["compliant"] == "Compliant" else "Compliant"
    entry = {
        "eventName": f"{name}.{time.time_ns():x}",
        "lastTimestamp": stamp(datetime.now(UTC)),
        "message": f"{verdict};{detail['history'][0]['message'].partition(';')[2]}",
    }
    detail["history"] = [entry, *detail["history"]][:_HISTORY]
    status["compliant"] = detail["compliant"] = verdict


def measure(contender, server, drift, options, figures):
    hub = f"hub-{uuid.uuid4().hex[:8]}"
    contender.prepare([hub])
    with ExitStack() as stack:
        exporter = stack.enter_context(contender.exporter(hub, server.kubeconfig_path))
        wait_for(exporter.is_ready, exporter)
        tap = stack.enter_context(Tap(contender.kafka, contender.topic(hub), eager=True))
        wait_for(lambda: len(tap) >= contender.events_of_first_sync(drift.truth), exporter)
        tap.take()

        def play(rate):
            meter = Meter(
                exporter=[exporter.process.pid],
                broker=contender.kafka.pids,
                hub=server.pids + server.etcd.pids,
            )
            written, reached = drift.play(rate, options.seconds)
            wait_for(lambda: len(tap) >= len(written), exporter, interval=0.02)
            for part, used in meter.microseconds_for_each(len(written)).items():
                figures[rate, part].append(used)
            arrivals = tap.take()
            check_transitions(arrivals, [each.transition for each in written])
            figures[rate, "reached"].append(reached)
            delays = _delays_ms(written, arrivals)
            figures[rate, "median"].append(delays[len(delays) // 2])
            figures[rate, "99th"].append(delays[math.ceil(len(delays) * 0.99) - 1])

        play(options.busy)
        play(options.calm)


def _delays_ms(written, arrivals):
    sent = defaultdict(list)
    for at, transition in sorted(written):
        sent[transition].append(at)
    return sorted(1000 * (at - sent[transition_in(body)].pop(0)) for at, body in arrivals)


def main(arguments=None):
    flags = parser(__doc__)
    flags.add_argument("--clusters", type=int, default=30)
    flags.add_argument("--policies", type=int, default=30)
    flags.add_argument("--seconds", type=float, default=10, help="at each rate")
    flags.add_argument("--busy", type=int, default=300, help="changes a second, for the CPU")
    flags.add_argument("--calm", type=int, default=100, help="changes a second, for the delay")
    options = flags.parse_args(arguments)
    ours, plain = defaultdict(Samples), defaultdict(Samples)
    # At these rates the optimising compiler would cost the broker more CPU than it saves.
    with KafkaServer() as kafka, ApiServer(crds=OWN_CRDS) as server:
        server.client.install_crds()
        drift = Drift(server, options.clusters, options.policies)
        for _ in range(options.runs):
            measure(Plain(kafka), server, drift, options, plain)
            measure(Fleetwire(kafka), server, drift, options, ours)
    report(options.busy, options.calm, ours, plain)


def report(busy, calm, ours, plain):
    both = (("Fleetwire", ours), ("plain", plain))
    rows = {f"changes a second, {name}": figures[busy, "reached"] for name, figures in both}
    for part in ("exporter", "broker", "hub"):
        rows |= {f"{part}, {name}, µs": figures[busy, part] for name, figures in both}
    ratio = ours[busy, "exporter"] / plain[busy, "exporter"]
    show(f"CPU per transition, at {busy} a second", rows | {"exporter, ours / plain": ratio})
    show(
        f"From sending an API write to a consumer, at {calm} a second",
        {
            "Fleetwire, median, ms": ours[calm, "median"],
            "Fleetwire, 99th percentile, ms": ours[calm, "99th"],
            "plain, median, ms": plain[calm, "median"],
            "plain, 99th percentile, ms": plain[calm, "99th"],
        },
    )


if __name__ == "__main__":
    main()
