"""What standing in for a Go agent needs of Kafka, and what asking Go agents for a Resync does."""

from collections.abc import Iterator
from dataclasses import replace

from fleetwire.doctor.broker import BrokerProbe, asking, connect, grant
from fleetwire.doctor.event_hubs import check_event_hubs
from fleetwire.doctor.findings import Check, CheckStatus, Finding
from fleetwire.doctor.replicas import check_replicas
from fleetwire.doctor.topics import check_rights
from fleetwire_exporter.kube.client import HubClient
from fleetwire_exporter.publish.go.link import MAX_MESSAGE_BYTES
from fleetwire_exporter.publish.go.transport import read_transport
from fleetwire_exporter.settings import ExportSettings, GoSettings
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka.topics import cleanup_policies, topic_config


def check_go_exporter(
    settings: ExportSettings, go: GoSettings, hub: HubClient | None
) -> Iterator[Finding]:
    check = Check("kafka", "transport")
    if hub is None:
        yield check.skipped("the hub, which may say where Kafka is, cannot be used")
        return
    try:
        transport = read_transport(settings, go, hub)
    except Failure as failure:
        fix = (
            "check --pod-namespace and --transport-config-secret, and that we may get the Secrets "
            "there; or give --transport-config FILE, or --kafka"
        )
        yield check.failed(failure, fix)
        return
    status, spec = transport.status_topic, transport.spec_topic
    yield check.ok(f"the status topic is {status}, and the spec topic {spec}")
    broker = yield from connect(transport.kafka)
    if broker is None:
        return
    yield _existing(broker, status, "Write", "--status-topic")
    if broker.has(status):
        yield _status_settings(broker, status)
        yield from check_replicas(broker, status, [status])
    if not go.standalone:
        found = _existing(broker, spec, "Read", "--spec-topic")
        if found.status == CheckStatus.FAILED:  # the exporter carries on without it
            detail = f"{found.detail}, so no Resync can reach us"
            found = replace(found, status=CheckStatus.WARNING, detail=detail)
        yield found
    yield from check_event_hubs(broker, [], settings)


def check_resync(broker: BrokerProbe, topic: str) -> Finding:
    return _existing(broker, topic, "Write", "--spec-topic")


def _existing(broker: BrokerProbe, topic: str, needed: str, flag: str) -> Finding:
    """Go's operator makes these topics, and we never do."""

    def ask(check: Check) -> Finding:
        if broker.has(topic):
            return check_rights(broker, topic, [needed], check)
        if not broker.connection.may_see(topic):
            fix = f"check {flag}, and {grant([needed], 'topic', topic)}"
            return check.failed("Kafka hides it from us", fix)
        return check.failed("missing, and we do not create it", f"check {flag}, or create it")

    return asking(Check("kafka", f"{topic} rights"), ask)


def _status_settings(broker: BrokerProbe, topic: str) -> Finding:
    check = Check("kafka", f"{topic} settings")
    try:
        config = topic_config(broker.connection, topic)
    except Unavailable:
        return check.skipped("we may not read them, which a Go hub's user need not")
    limit = int(config.get("max.message.bytes", MAX_MESSAGE_BYTES))
    if limit < MAX_MESSAGE_BYTES:
        return check.warning(
            f"max.message.bytes={limit}, so a large bundle may be refused",
            f"set max.message.bytes={MAX_MESSAGE_BYTES} at least",
        )
    if "compact" in cleanup_policies(config):
        return check.ok("compacted, as Go's operator makes it: a reader that lags may miss events")
    return check.ok("cleanup.policy=delete")
