"""Our rights on a topic that we write, or what would come of creating it."""

from collections.abc import Sequence

from confluent_kafka import KafkaError
from confluent_kafka.admin import NewTopic

from fleetwire.doctor.broker import BrokerProbe, grant
from fleetwire.doctor.findings import Check, Finding
from fleetwire_runtime.kafka.topic_fitting import CLEANUP, Concession, is_objection
from fleetwire_runtime.kafka.topics import fit_topic, needs_of, policy_of, refusal_of

FEWER_TOPICS = (
    "each hub takes 2 topics, and a third with --allow-tasks; "
    "serve does without its 2 with --alerts-topic '' and --fleet-topic ''"
)
_MISSING = "missing, and we may create it"


def check_topic(
    broker: BrokerProbe, topic: NewTopic, needed: Sequence[str], check: Check
) -> Finding:
    name = topic.topic
    if broker.has(name):
        return check_rights(broker, name, needed, check)
    if not broker.connection.may_see(name):
        fix = f"{grant(needed, 'topic', name)}, and Create unless it exists"
        return check.failed("Kafka hides it from us", fix)
    found = fit_topic(broker.connection, topic, only_validate=True)
    if found.refusal is None:
        return _creatable(check, found.concessions)
    if found.refusal.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        fix = f"create it, or {grant(['Create'], 'topic', name)}"
        return check.failed("missing, and we lack Create", fix)
    way = _way_round(broker, topic) if is_objection(found.refusal) else None
    return check.failed(
        f"missing, and cannot be created: {found.refusal.str()}",
        way or f"create it yourself, with {needs_of(topic)}",
    )


def check_rights(broker: BrokerProbe, topic: str, needed: Sequence[str], check: Check) -> Finding:
    if lacking := broker.topic_lacks(topic, needed):
        return check.failed(f"we lack {' and '.join(lacking)}", grant(lacking, "topic", topic))
    return check.ok(f"we have {' and '.join(needed)}")


def _creatable(check: Check, concessions: Sequence[Concession]) -> Finding:
    if costly := [each for each in concessions if each.cost]:
        costs = "; ".join(f"without {each}, so {each.cost}" for each in costly)
        names = ", ".join(each.name for each in costly)
        fix = f"accept that, or create it yourself with the best {names} that the service has"
        return check.warning(f"{_MISSING}, but {costs}", fix)
    tuning = ", ".join(each.name for each in concessions)
    without = f" without {tuning}, which is only tuning" if tuning else ""
    return check.ok(f"{_MISSING}{without}; its other rights show once it exists")


def _way_round(broker: BrokerProbe, topic: NewTopic) -> str:
    """By which plainer topic would be allowed."""

    def allowed(config: dict[str, str]) -> bool:
        plainer = NewTopic(topic.topic, 1, config=config)
        return refusal_of(broker.connection, plainer, only_validate=True) is None

    if topic.num_partitions > 1 and allowed({CLEANUP: policy_of(topic)}):
        return f"give fewer --partitions than {topic.num_partitions}"
    if policy_of(topic) == "compact" and allowed({}):
        return (
            "use a tier or a service that has compacted topics; "
            "export --to URL --ledger FILE needs no Kafka"
        )
    return (
        f"create it yourself, with {needs_of(topic)}. If the service limits their number, "
        f"{FEWER_TOPICS}. If it rules their names, see --events-prefix, --state-prefix and "
        "--tasks-prefix"
    )
