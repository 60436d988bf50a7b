"""Every process of a run: three brokers, two more servers, two exporters and two global hubs."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.chaos.services import Replica
from tests.servers.api_server import ApiServer
from tests.servers.kafka import KafkaCluster
from tests.servers.kube_client import OWN_CRDS
from tests.servers.local import LocalServer
from tests.servers.postgres import PostgresServer
from tests.skewed_clock import SkewedClock
from tests.support import COMMAND

HUB = "chaos"
EVENTS_TOPIC = f"gh-status.{HUB}"
STATE_TOPIC = f"fleetwire-state.{HUB}"

_SABOTAGED = [sys.executable, "-m", "tests.chaos.sabotage"]
# Short segments, so that the ledger is compacted under its readers all through the run.
_STATE_CONFIG = {"segment.ms": "20000", "min.cleanable.dirty.ratio": "0.1"}


@dataclass(frozen=True)
class Rig:
    api: ApiServer
    kafka: KafkaCluster
    clock: SkewedClock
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
        kafka = stack.enter_context(KafkaCluster())
        for number, broker in kafka.brokers.items():
            stack.callback(shutil.copy, broker.log_path, logs / f"broker-{number}.log")
        clock = SkewedClock(logs / "clock")
        postgres = start("database", PostgresServer())
        export = [
            *([*_SABOTAGED, logs / "clock"] if sabotage else clock.command),
            *("export", "--hub", HUB, "--kafka", kafka.bootstrap),
            *("--kubeconfig", api.kubeconfig_path, "--leader-elect", "--lease-duration", "4s"),
        ]
        serve = [*COMMAND, "serve", "--kafka", kafka.bootstrap, "--db", postgres.url]
        exporters = [start(f"exporter-{each}", Replica(export)) for each in (1, 2)]
        global_hubs = [start(f"global-hub-{each}", Replica(serve)) for each in (1, 2)]
        yield Rig(api, kafka, clock, postgres, exporters, global_hubs)


def compact_often(kafka: KafkaCluster) -> None:
    """All else about the topics, their replicas included, is as the exporter made it."""
    admin = kafka.admin()
    entries = [
        ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        for name, value in _STATE_CONFIG.items()
    ]
    topic = ConfigResource("topic", STATE_TOPIC, incremental_configs=entries)
    admin.incremental_alter_configs([topic])[topic].result()
