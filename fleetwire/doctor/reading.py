"""What the global hub and other readers need of Kafka."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from confluent_kafka.admin import NewTopic

from fleetwire.doctor.broker import BrokerProbe, asking, grant
from fleetwire.doctor.findings import Check, CheckStatus, Finding
from fleetwire.doctor.replicas import OFFSETS_TOPIC, check_replicas
from fleetwire.doctor.topics import check_topic
from fleetwire_runtime.kafka.topics import THIRTY_DAYS
from fleetwire_schemas.topics import Topics, hub_of

_GROUP_PREFIX = "fleetwire-hub-"


def check_reader(broker: BrokerProbe, prefix: str) -> Iterator[Finding]:
    yield asking(Check("kafka", f"{prefix}* rights"), partial(_readable, broker, prefix))
    yield from check_replicas(broker, f"{prefix}*", _topics_under(broker, prefix))


def check_global_hub(
    broker: BrokerProbe,
    topics: Topics,
    published: Mapping[str, str],
    *,
    shared: bool,
    group: str | None,
) -> Iterator[Finding]:
    """`published` has a topic for each thing that it publishes, or an empty name.

    Only processes on a `shared` database join a group.
    """
    yield from check_reader(broker, topics.events_prefix)
    yield from check_reader(broker, topics.state_prefix)
    tasks = _topics_under(broker, topics.tasks_prefix)
    readable = partial(_tasks_readable, broker, topics.tasks_prefix)
    yield asking(Check("kafka", f"{topics.tasks_prefix}* rights"), readable)
    yield from check_replicas(broker, f"{topics.tasks_prefix}*", tasks)
    if shared:
        yield asking(Check("kafka", "group"), partial(_joinable, broker, group))
        yield from check_replicas(broker, OFFSETS_TOPIC, [OFFSETS_TOPIC])
    for what, topic in published.items():
        if topic:
            yield from _check_published(broker, what, topic)


def _check_published(broker: BrokerProbe, what: str, topic: str) -> Iterator[Finding]:
    writable = partial(check_topic, broker, NewTopic(topic, 1, config=THIRTY_DAYS), ["Write"])
    found = asking(Check("kafka", f"{topic} rights"), writable)
    if found.status == CheckStatus.FAILED:  # serve carries on without it
        found = replace(found, status=CheckStatus.WARNING, detail=f"{found.detail}, so {what} wait")
    yield found
    yield from check_replicas(broker, topic, [topic])


def _topics_under(broker: BrokerProbe, prefix: str) -> list[str]:
    """With the one that Go agents may share."""
    shared = prefix.removesuffix(".")
    return sorted(name for name in broker.metadata.topics if hub_of(name, prefix) or name == shared)


def _readable(broker: BrokerProbe, prefix: str, check: Check) -> Finding:
    names = _topics_under(broker, prefix)
    fix = grant(["Read"], "topics", f"{prefix}*")
    if unreadable := [name for name in names if broker.topic_lacks(name, ["Read"])]:
        if (shared := prefix.removesuffix(".")) in unreadable:
            fix += f", and on the topic {shared}, which Go agents share"
        return check.failed(f"we lack Read on {', '.join(unreadable)}", fix)
    if not broker.connection.may_see(f"{prefix}any-hub"):
        if not names:
            return check.failed("Kafka hides these topics from us", fix)
        return check.warning(f"we may read {', '.join(names)}, and no new hub's", fix)
    if not names:
        return check.warning("no hub has such a topic", "start an exporter, or check the prefix")
    return check.ok(f"we have Read on all {len(names)}")


def _tasks_readable(broker: BrokerProbe, prefix: str, check: Check) -> Finding:
    """serve carries on without it."""
    lacking = any(broker.topic_lacks(name, ["Read"]) for name in _topics_under(broker, prefix))
    if lacking or not broker.connection.may_see(f"{prefix}any-hub"):
        detail = "we lack Read, so tasks that wait for an answer are not shown"
        return check.warning(detail, grant(["Read"], "topics", f"{prefix}*"))
    return check.ok("we have Read")


def _joinable(broker: BrokerProbe, group: str | None, check: Check) -> Finding:
    name = group or f"{_GROUP_PREFIX}*"
    if broker.may_join(group or f"{_GROUP_PREFIX}any-database"):
        return check.ok(f"we have Read on {name}")
    return check.failed("we lack Read", grant(["Read"], "group", name))
