"""Every process of a run: three servers, two exporters and two global hubs."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import NewTopic

from tests.chaos.observers import PARTITIONS
from tests.chaos.services import Replica
from tests.servers.api_server import ApiServer
from tests.servers.kafka import KafkaServer
from tests.servers.kube_client import OWN_CRDS
from tests.servers.local import LocalServer
from tests.servers.postgres import PostgresServer
from tests.support import COMMAND

HUB = "chaos"
EVENTS_TOPIC = f"gh-status.{HUB}"

_SABOTAGED = [sys.executable, "-m", "tests.chaos.sabotage"]
# Short segments, so that the ledger is compacted under its readers all through the run.
_STATE_CONFIG = {
    "cleanup.policy": "compact",
    "segment.ms": "20000",
    "min.cleanable.dirty.ratio": "0.1",
}


@dataclass(frozen=True)
class Rig:
    api: ApiServer
    kafka: KafkaServer
    postgres: PostgresServer
    exporters: list[Replica]
    global_hubs: list[Replica]


@contextmanager
def running_rig(logs: Path, *, sabotage: bool) -> Iterator[Rig]:
    """Each process's log is copied to `logs` at the end."""
    with ExitStack() as stack:

        def start(name: str, process: LocalServer) -> LocalServer:
            stack.enter_context(process)
            stack.callback(shutil.copy, process.log_path, logs / f"{name}.log")
            return process

        api = start("api-server", ApiServer(crds=OWN_CRDS))
        api.client.install_crds()
        kafka = start("broker", KafkaServer())
        _create_topics(kafka)
        postgres = start("database", PostgresServer())
        export = [
            *(_SABOTAGED if sabotage else COMMAND),
            *("export", "--hub", HUB, "--kafka", kafka.bootstrap),
            *("--kubeconfig", api.kubeconfig_path, "--leader-elect", "--lease-duration", "4s"),
        ]
        serve = [*COMMAND, "serve", "--kafka", kafka.bootstrap, "--db", postgres.url]
        exporters = [start(f"exporter-{each}", Replica(export)) for each in (1, 2)]
        global_hubs = [start(f"global-hub-{each}", Replica(serve)) for each in (1, 2)]
        yield Rig(api, kafka, postgres, exporters, global_hubs)


def _create_topics(kafka: KafkaServer) -> None:
    admin = kafka.admin()
    topics = [
        NewTopic(EVENTS_TOPIC, PARTITIONS),
        NewTopic(f"fleetwire-state.{HUB}", 1, config=_STATE_CONFIG),
    ]
    for creation in admin.create_topics(topics).values():
        creation.result()
