"""Apache Kafka in KRaft mode: one node, or a cluster of three brokers."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, PartitionMetadata

from tests.servers import fetch
from tests.servers.local import Command, LocalServer
from tests.servers.ports import LOOPBACK
from tests.servers.proxy import FaultProxy
from tests.servers.waiting import eventually

CLUSTER_ID = "ZmxlZXR3aXJlLXRlc3RzIQ"

SETTINGS = {
    "auto.create.topics.enable": "false",
    # One node, and internal topics that are quick to create.
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    # Groups form, and notice a lost member, as fast as a client asks.
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.consumer.min.session.timeout.ms": 6000,
    "group.consumer.session.timeout.ms": 10000,
    # Compaction, retention and transaction timeouts take effect within a second or so.
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 32 << 20,
    "log.initial.task.delay.ms": 500,
    "log.retention.check.interval.ms": 1000,
    "log.segment.delete.delay.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    # After a kill, the broker has to wait out its own old session.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 5000,
    "num.network.threads": 1,
    "num.io.threads": 2,
    "background.threads": 2,
}

CLUSTER_SETTINGS = {
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "replica.lag.time.max.ms": 5000,
    "replica.fetch.backoff.ms": 100,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
}

# Trades peak throughput for a quick start and little CPU.
QUICK_JVM = ("-Xms256m", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
SMALL_JVM = ("-Xms96m", "-Xmx512m", *QUICK_JVM[2:])


class Kafka:
    """A broker that runs, whoever started it."""

    def __init__(self, bootstrap: str) -> None:
        self.bootstrap = bootstrap

    def admin(self) -> AdminClient:
        """A new admin client. Its futures fail once it is dropped, so keep it in a variable."""
        return AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})

    def is_ready(self) -> bool:
        try:
            cluster = self.admin().list_topics(timeout=0.5)
        except KafkaException:
            return False
        partitions = (each for t in cluster.topics.values() for each in t.partitions.values())
        return bool(cluster.brokers) and all(partition.leader >= 0 for partition in partitions)

    def topics(self) -> set[str]:
        """The names of all but Kafka's internal topics."""
        names = self.admin().list_topics(timeout=30).topics
        return {name for name in names if not name.startswith("__")}

    def partition(self, topic: str, number: int = 0) -> PartitionMetadata:
        """Its `.leader`, which is -1 for none, its `.replicas` and its `.isrs`."""
        return eventually(lambda: self._partitions(topic).get(number))

    def _partitions(self, topic: str) -> dict[int, PartitionMetadata]:
        try:
            return self.admin().list_topics(topic, timeout=2).topics[topic].partitions
        except KafkaException:  # it asked a frozen broker
            return {}

    def delete_topics(self) -> None:
        if topics := self.topics():
            admin = self.admin()
            for deletion in admin.delete_topics(list(topics)).values():
                deletion.result()
            eventually(lambda: topics.isdisjoint(self.topics()))


@dataclass(frozen=True)
class Listener:
    protocol: str
    port: int
    advertised_port: int


class KafkaServer(Kafka, LocalServer):
    """With `proxied`, clients of `proxied_bootstrap` reach the broker only through `proxy`."""

    def __init__(
        self,
        settings: Mapping[str, object] | None = None,
        *,
        proxied: bool = False,
        jvm_flags: Sequence[str] = QUICK_JVM,
    ) -> None:
        LocalServer.__init__(self)
        self._settings = {**SETTINGS, **(settings or {})}
        self._jvm_flags = jvm_flags
        self._properties = self.directory / "server.properties"
        self._listeners: dict[str, Listener] = {}
        self._controller = self._listen("CONTROLLER")
        Kafka.__init__(self, self._listen("PLAINTEXT"))
        if proxied:
            port = self._reserve_port()
            self.proxy = self._cleanup.enter_context(FaultProxy(port))
            self.proxied_bootstrap = self.proxy.address
            self._listeners["PROXIED"] = Listener("PLAINTEXT", port, self.proxy.port)

    def _listen(self, name: str, protocol: str = "PLAINTEXT") -> str:
        port = self._reserve_port()
        self._listeners[name] = Listener(protocol, port, port)
        return f"{LOOPBACK}:{port}"

    def _prepare(self) -> None:
        settings = self._node_settings() | self._settings
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        self._java = [
            fetch.java(),
            *self._jvm_flags,
            "-XX:-UsePerfData",  # a killed JVM would leave its file behind
            f"-Djava.io.tmpdir={self.directory}",
            "-Djava.net.preferIPv4Stack=true",
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            *("-cp", os.pathsep.join(map(str, self._class_path()))),
        ]
        self._format()

    def _class_path(self) -> list[Path]:
        return [fetch.kafka_jars() / "*"]

    def _format(self) -> None:
        arguments = ["format", "--cluster-id", CLUSTER_ID, "--config", self._properties]
        self._run([*self._java, "kafka.tools.StorageTool", *arguments])

    def _node_settings(self) -> dict[str, object]:
        def each_listener(template: str) -> str:
            return ",".join(
                template.format(name=name, host=LOOPBACK, **vars(listener))
                for name, listener in self._listeners.items()
            )

        return {
            "node.id": 1,
            "process.roles": "broker,controller",
            "log.dirs": self.directory / "data",
            "controller.quorum.voters": f"1@{self._controller}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": each_listener("{name}://{host}:{port}"),
            "advertised.listeners": each_listener("{name}://{host}:{advertised_port}"),
            "listener.security.protocol.map": each_listener("{name}:{protocol}"),
        }

    def _command(self) -> Command:
        return [*self._java, "kafka.Kafka", self._properties]


class _Controller(KafkaServer):
    def __init__(self, settings: Mapping[str, object]) -> None:
        super().__init__(settings, jvm_flags=SMALL_JVM)
        del self._listeners["PLAINTEXT"]
        self.voters = f"0@{self._controller}"

    def _node_settings(self) -> dict[str, object]:
        own = {"node.id": 0, "process.roles": "controller", "controller.quorum.voters": self.voters}
        settings = super()._node_settings() | own
        del settings["inter.broker.listener.name"]
        return settings

    def is_ready(self) -> bool:
        return True  # the brokers wait for it


class Broker(KafkaServer):
    """One of a `KafkaCluster`."""

    def __init__(self, node_id: int, voters: str, settings: Mapping[str, object]) -> None:
        super().__init__(settings, jvm_flags=SMALL_JVM)
        del self._listeners["CONTROLLER"]
        self.id = node_id
        self._voters = voters

    def _node_settings(self) -> dict[str, object]:
        return super()._node_settings() | {
            "node.id": self.id,
            "process.roles": "broker",
            "controller.quorum.voters": self._voters,
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
        }

    def _format(self) -> None:
        # All that the storage tool writes for a broker, without the JVM that it would take.
        (data := self.directory / "data").mkdir()
        identity = f"version=1\ncluster.id={CLUSTER_ID}\nnode.id={self.id}\n"
        (data / "meta.properties").write_text(identity)

    def is_ready(self) -> bool:
        try:
            return self.id in self.admin().list_topics(timeout=0.5).brokers
        except KafkaException:
            return False


class KafkaCluster(Kafka):
    """Three brokers, by their ids 1 to 3. The controller is apart, so any of them may be down.

    Kafka's own topics have three replicas; a topic that does not ask for more has one.
    """

    def __init__(self, settings: Mapping[str, object] | None = None) -> None:
        settings = {**CLUSTER_SETTINGS, **(settings or {})}
        self.controller = _Controller(settings)
        self.brokers = {each: Broker(each, self.controller.voters, settings) for each in (1, 2, 3)}
        self._nodes = [self.controller, *self.brokers.values()]
        super().__init__(",".join(broker.bootstrap for broker in self.brokers.values()))

    def start(self) -> Self:
        """Start or thaw whatever is down, and wait until every replica is in sync."""
        fetch.java(), fetch.kafka_jars()
        with ThreadPoolExecutor(len(self._nodes)) as pool:
            for node in self._nodes:
                node.thaw()
            list(pool.map(LocalServer.start, self._nodes))
        eventually(self.is_in_sync, interval=0.2)
        return self

    def is_in_sync(self) -> bool:
        try:
            views = [broker.admin().list_topics(timeout=1) for broker in self.brokers.values()]
        except KafkaException:
            return False
        return all(len(view.brokers) == len(self.brokers) for view in views) and all(
            partition.leader >= 0 and len(partition.isrs) == len(partition.replicas)
            for view in views
            for topic in view.topics.values()
            for partition in topic.partitions.values()
        )

    def leader(self, topic: str, partition: int = 0) -> Broker:
        return eventually(lambda: self.brokers.get(self.partition(topic, partition).leader))

    @contextmanager
    def leaderless(self, topic: str, partition: int = 0) -> Iterator[None]:
        """Stops the broker that has the partition's only replica: see `create_topic(on=...)`."""
        self.leader(topic, partition).stop()
        try:
            eventually(lambda: self.partition(topic, partition).leader < 0)
            yield
        finally:
            self.start()

    def close(self) -> None:
        with ExitStack() as ending:
            for node in self._nodes:
                ending.callback(node.close)

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()
