"""An exporter between two fault proxies, and what a plain consumer sees of it."""

import json
import threading
import time
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path

import yaml
from confluent_kafka.admin import NewTopic
from prometheus_client import REGISTRY

from fleetwire_exporter.service import Exporter, ExportSettings
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.ledger import Tally, decode_heartbeat, fingerprint
from tests.objects import ManagedCluster
from tests.servers.api_server import ApiServer
from tests.servers.kafka import KafkaServer
from tests.servers.kube_client import CRD, HUB_CRDS, OWN_CRDS
from tests.servers.ports import reserve_port
from tests.servers.proxy import FaultProxy
from tests.servers.waiting import eventually
from tests.support import ROOT, Service, in_thread, probe, read_topic

SECOND = timedelta(seconds=1)
IMPATIENT = {"transaction.timeout.ms": "3000"}
"""Kafka properties under which an attempt is given up after 3 s."""


class Rig:
    def __init__(self, hub, kafka, api, hub_proxy, folder: Path):
        self.hub, self.kafka, self.api, self.hub_proxy = hub, kafka, api, hub_proxy
        self.folder = folder
        self.client = api.client
        self.events_topic, self.state_topic = f"gh-status.{hub}", f"fleetwire-state.{hub}"
        self.kubeconfig = api.kubeconfig(folder / "admin", server=f"https://{hub_proxy.address}")

    def exporter(self, properties=None, **settings):
        kafka = KafkaSettings(self.kafka.proxied_bootstrap, properties=properties or {})
        usual = {"hub": self.hub, "kafka": kafka, "kubeconfig": self.kubeconfig}
        return Exporter(ExportSettings(**usual | settings))

    def once(self, **settings):
        self.exporter(once=True, **settings).run(threading.Event())

    @contextmanager
    def running(self, *, ready=True, **settings):
        exporter = self.exporter(**settings)
        with in_thread(exporter.run) as thread:
            if ready:
                eventually(lambda: not exporter.problems() or not thread.is_alive())
            yield exporter

    def command(self, *flags):
        """A flag that is given again wins over these."""
        usual = ["--hub", self.hub, "--kafka", self.kafka.proxied_bootstrap]
        return ["export", *usual, "--kubeconfig", self.kubeconfig, *flags]

    @contextmanager
    def process(self, *flags):
        """A ready exporter, whose probes are on `.port`."""
        with ExitStack() as ending:
            port = reserve_port(until=ending)
            service = ending.enter_context(Service(*self.command("--listen", f":{port}", *flags)))
            service.port = port
            eventually(lambda: probe(port, "/readyz")[0] == 200, timeout=90)
            yield service

    def account(self, rules, suffix="exporter"):
        """The name of a new ServiceAccount, and a kubeconfig for it."""
        name = f"{self.hub}-{suffix}"
        token = self.api.service_account(name, rules)
        return name, self.api.kubeconfig(self.folder / name, token=token)

    def add_clusters(self, *names, **labels):
        clusters = [ManagedCluster(name, dict(labels)).imported(1) for name in names]
        for cluster in clusters:
            self.client.create(cluster.snapshot())
        return clusters

    def expire_history(self, *kinds):
        """A change to a CRD ends its watches, and makes every earlier resourceVersion too old."""
        for kind in kinds:
            column = {"name": f"c{time.time_ns()}", "type": "string", "jsonPath": ".spec.x"}
            [version] = self.client.get(CRD, HUB_CRDS[kind])["spec"]["versions"]
            versions = [version | {"additionalPrinterColumns": [column]}]
            self.client.patch(CRD, HUB_CRDS[kind], {"spec": {"versions": versions}})
            eventually(lambda kind=kind, name=column["name"]: name in self._table(kind))

    def _table(self, kind):
        plural, _, group = HUB_CRDS[kind].partition(".")
        accept = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
        return self.client.http.get(f"/apis/{group}/v1/{plural}?limit=1", headers=accept).text

    def create_topic(self, name, partitions=1, **config):
        config = {key.replace("_", "."): str(value) for key, value in config.items()}
        admin = self.kafka.admin()
        admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()
        eventually(lambda: name in self.kafka.topics())

    def delete_topic(self, name):
        admin = self.kafka.admin()
        admin.delete_topics([name])[name].result()
        eventually(lambda: name not in self.kafka.topics())

    def events(self, isolation="read_committed"):
        """Bodies, each with its `id`."""
        records = read_topic(
            self.kafka.bootstrap, self.events_topic, **{"isolation.level": isolation}
        )
        return [
            json.loads(each.value()) | {"id": dict(each.headers())["ce_id"].decode()}
            for each in records
        ]

    def transitions(self):
        seen = {}
        for event in self.events():
            if word := event.get("transition") if "compliance" in event else event["reason"]:
                seen.setdefault(event["clusterName"], []).append(word)
        return seen

    def expect(self, transitions, timeout=30):
        def published():
            assert self.transitions() == transitions

        eventually(published, timeout, interval=0.2)

    def state_records(self):
        return read_topic(self.kafka.bootstrap, self.state_topic)

    def heartbeats(self):
        records = self.state_records()
        return [decode_heartbeat(each.value()) for each in records if each.key() == b"heartbeat"]

    def is_synced(self):
        return any(each.healthy for each in self.heartbeats()[-1:])

    def ledger(self):
        """The live records by object name. They must agree with the last heartbeat."""
        last = {each.key(): each.value() for each in self.state_records()}
        heartbeat, tally = decode_heartbeat(last.pop(b"heartbeat")), Tally()
        live = {key: value for key, value in last.items() if value is not None}
        for key, value in live.items():
            tally.add(fingerprint(key, value))
        assert tally.matches(heartbeat)
        return {key.decode().rpartition("/")[2]: value for key, value in live.items()}

    def metric(self, name, **labels):
        labels["hub"] = self.hub
        return REGISTRY.get_sample_value(f"fleetwire_exporter_{name}", labels) or 0


@contextmanager
def own_rig():
    """With servers of its own, for use outside pytest."""
    with (
        KafkaServer(proxied=True) as kafka,
        ApiServer(crds=OWN_CRDS) as api,
        FaultProxy(api.port) as hub_proxy,
    ):
        api.client.install_crds()
        yield Rig("east", kafka, api, hub_proxy, api.directory)


def names(count):
    return [f"edge-{number}" for number in range(count)]


def complains(exporter, *words):
    """Waits until readiness fails for a reason that has all these words."""

    def says_so():
        problems = exporter.problems()
        assert any(all(word in each for word in words) for each in problems), problems

    eventually(says_so)


def documented_rules(kind):
    """The rules of the Role or ClusterRole in the operator's page."""
    page = (ROOT / "docs/exporter.md").read_text()
    documents = yaml.safe_load_all(page.partition("```yaml\n")[2].partition("```")[0])
    return next(each["rules"] for each in documents if each["kind"] == kind)
