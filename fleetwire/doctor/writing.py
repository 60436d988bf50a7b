"""What an exporter needs of Kafka: its topics, its ledger and its transactions."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewTopic, ResourceType

from fleetwire.doctor.broker import BrokerProbe, asking, grant
from fleetwire.doctor.findings import Check, CheckStatus, Finding
from fleetwire.doctor.ledger import check_owner
from fleetwire.doctor.replicas import (
    TRANSACTIONS_TOPIC,
    Doubt,
    check_replicas,
    doubts_about,
    durability,
    warning,
)
from fleetwire.doctor.topics import check_topic
from fleetwire_exporter.publish.kafka import topics
from fleetwire_exporter.publish.kafka.fencing import has_usual_id, may_be_running
from fleetwire_exporter.publish.kafka.ledger_topic import LedgerTopic
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka import error_of
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS
from fleetwire_runtime.kafka.task_topic import prepare_task_topic, task_topic
from fleetwire_runtime.kafka.topics import (
    SettingsHidden,
    has_broker_time,
    needs_of,
    topic_config,
    trust_advice,
)
from fleetwire_schemas.topics import DEFAULT_TOPICS

_LONGEST_TIMEOUT_MS = 2**31 - 101  # librdkafka adds 100 to it, in 32 bits


class ExporterChecks:
    def __init__(self, broker: BrokerProbe, settings: ExportSettings, hub_uid: str | None) -> None:
        self._broker = broker
        self._hub, self._hub_uid = settings.hub, hub_uid
        self._transactions = settings.transactions
        self._events = settings.topics.events(settings.hub)
        self._state = settings.topics.state(settings.hub)
        self._tasks = settings.topics.tasks(settings.hub) if settings.allow_tasks else None
        self.topics = [
            *topics.hub_topics(settings),
            *([task_topic(self._tasks)] if self._tasks else []),
        ]
        self._transactional_id = settings.topics.transactional_id(settings.hub)
        self._ledgers_id = self._transactional_id
        self._may_be_running = True

    def run(self) -> Iterator[Finding]:
        for topic in self.topics:
            name = topic.topic
            needed = [] if name == self._events else ["Read"]
            needed += [] if name == self._tasks else ["Write"]
            needed += [] if self._broker.connection.trusts_topics else ["DescribeConfigs"]
            asked = partial(check_topic, self._broker, topic, needed)
            yield (rights := asking(Check("kafka", f"{name} rights"), asked))
            settings = Check("kafka", f"{name} settings")
            try:
                config = topic_config(self._broker.connection, name, patience=0)
            except SettingsHidden as fault:
                yield self._hidden(settings, topic, fault, rights)
            except Unavailable as fault:
                if self._broker.has(name):
                    yield settings.skipped(str(fault))
            else:
                if self._broker.has(name):
                    yield asking(settings, partial(self._settings_of, name, config))
        yield asking(Check("kafka", "ledger"), self._ledger)
        yield asking(Check("kafka", "transactions"), self._check_transactions)
        if self._transactions:
            yield from check_replicas(self._broker, TRANSACTIONS_TOPIC, [TRANSACTIONS_TOPIC])

    def _hidden(self, check: Check, topic: NewTopic, fault: Failure, rights: Finding) -> Finding:
        if self._broker.connection.trusts_topics:
            return check.skipped(f"{fault}; it is trusted to have {needs_of(topic)}")
        if rights.status == CheckStatus.FAILED:
            return check.skipped(str(fault))
        right = grant(["DescribeConfigs"], "topic", topic.topic)
        return check.failed(fault, f"{right}; if the service has none, {trust_advice(topic)}")

    def _settings_of(self, topic: str, config: Mapping[str, str], check: Check) -> Finding:
        partitions = self._broker.metadata.topics[topic].partitions.values()
        try:
            if topic == self._events:
                topics.check_events(topic, config)
            elif topic == self._tasks:  # which exists, so nothing is created
                prepare_task_topic(self._broker.connection, self._broker.metadata, topic)
            else:
                topics.check_state(topic, config, len(partitions))
            topics.record_limit(topic, config)
        except Failure as failure:
            cause, _, fix = str(failure).rpartition(": ")
            return check.failed(cause, fix)
        doubts = list(doubts_about(self._broker, topic, config))
        if topic == self._events and topics.expires_early(config):
            fix = "set retention.bytes=-1, and retention.ms to a day or more"
            doubts.append(Doubt("events may expire before a stopped consumer is back", fix))
        if topic != self._tasks and not has_broker_time(config):
            fix = "set message.timestamp.type=LogAppendTime, or let the exporter (AlterConfigs)"
            doubts.append(Doubt("records carry the hub's time, so its skew is not measured", fix))
        if doubts:
            return warning(check, doubts)
        kept = durability(self._broker, [topic], settings_seen=True)
        return check.ok(f"cleanup.policy={config.get('cleanup.policy')}; {kept}")

    def _ledger(self, check: Check) -> Finding:
        connection = self._broker.connection
        if not self._broker.has(self._state):
            self._may_be_running = not connection.may_see(self._state)
            return check.skipped("there is none that we can see")
        try:
            ledger = LedgerTopic(connection, self._state, lambda: None)
            heartbeat = ledger.last_heartbeat(committed=False)
        except Unavailable as fault:
            return check.skipped(str(fault))
        except Failure as failure:
            return check.failed(failure, "run the later release")
        if heartbeat is None:
            self._may_be_running = False
            return check.ok("no exporter has written to it yet")
        self._may_be_running = may_be_running(heartbeat)
        if has_usual_id(heartbeat):
            self._ledgers_id = DEFAULT_TOPICS.transactional_id(self._hub)
        return check_owner(check, heartbeat, self._hub, self._hub_uid)

    def _check_transactions(self, check: Check) -> Finding:
        """Asks for a timeout past the broker's limit, since a request that succeeds would fence.

        Kafka checks the right, then the timeout, and only then touches the id.
        """
        if not self._transactions:
            return check.skipped("--no-transactions")
        name = self._transactional_id
        limit = self._timeout_limit()
        if self._may_be_running if limit is None else limit >= _LONGEST_TIMEOUT_MS:
            return check.skipped(f"an exporter may be using {name}, and must not be disturbed")
        required = {
            "transactional.id": name,
            "transaction.timeout.ms": _LONGEST_TIMEOUT_MS,
            "socket.timeout.ms": int(REQUEST_SECONDS * 1000),
        }
        try:
            self._broker.connection.producer(required).init_transactions(1.5 * REQUEST_SECONDS)
        except KafkaException as exception:
            error = error_of(exception)
            if error.code() == KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
                fix = grant(["Write"], "transactional id", name)
                if self._ledgers_id != name:
                    shared = f"{self._ledgers_id}, which other prefixes share"
                    return check.warning(f"we lack Write, so the exporter stays on {shared}", fix)
                return check.failed("we lack Write", fix)
            if error.code() != KafkaError.INVALID_TRANSACTION_TIMEOUT:
                return check.failed(
                    f"no transaction coordinator answers: {error.str()}",
                    "lower transaction.state.log.replication.factor and "
                    "transaction.state.log.min.isr to the number of brokers; "
                    "if the service has no transactions, use --no-transactions",
                )
        return check.ok(f"the coordinator answers, and we have Write on {name}")

    def _timeout_limit(self) -> int | None:
        """None if we may not read the brokers' settings."""
        with suppress(KafkaException, KeyError, TypeError):
            limits = []
            for number in self._broker.metadata.brokers:
                resource = ConfigResource(ResourceType.BROKER, str(number))
                futures = self._broker.connection.admin.describe_configs(
                    [resource], request_timeout=REQUEST_SECONDS
                )
                limits.append(int(futures[resource].result()["transaction.max.timeout.ms"].value))
            return max(limits)
        return None
