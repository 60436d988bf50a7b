"""Runs the checks that a set-up calls for."""

from collections.abc import Iterator
from dataclasses import dataclass

from fleetwire.doctor.broker import connect
from fleetwire.doctor.clocks import check_clocks
from fleetwire.doctor.event_hubs import check_event_hubs
from fleetwire.doctor.findings import Check, Finding, Role
from fleetwire.doctor.go_dialect import check_go_exporter, check_resync
from fleetwire.doctor.hub import HubChecks
from fleetwire.doctor.ledger import check_ledger_file
from fleetwire.doctor.reading import check_global_hub, check_reader
from fleetwire.doctor.receiver import check_receiver
from fleetwire.doctor.registry import check_registry
from fleetwire.doctor.writing import ExporterChecks
from fleetwire_exporter.settings import ExportSettings


@dataclass(frozen=True, kw_only=True)
class Setup:
    export: ExportSettings
    """Its Kafka settings and topics serve every role."""
    check_hub: bool
    all_kinds_named: bool
    check_kafka: bool
    role: Role
    database: str | None
    group: str | None
    alerts_topic: str
    fleet_topic: str
    resync_topic: str | None
    """Where `serve --resync` asks Go agents for their state."""


def examine(setup: Setup) -> Iterator[Finding]:
    hub = HubChecks(setup.export, all_named=setup.all_kinds_named)
    if setup.check_hub:
        yield from hub.run()
    if to := setup.export.to:
        yield check_ledger_file(Check("receiver", "ledger"), to.ledger, setup.export.hub, hub.uid)
        yield from check_receiver(to)
    if go := setup.export.go:
        yield check_ledger_file(Check("ledger", "file"), go.ledger, setup.export.hub, hub.uid)
    if setup.check_kafka:
        yield from _kafka(setup, hub)
    yield from check_registry(setup.export, setup.role)
    if setup.database:
        from fleetwire.doctor.database import check_database  # the base install cannot

        yield from check_database(setup.database)


def _kafka(setup: Setup, hub: HubChecks) -> Iterator[Finding]:
    if setup.export.go:
        yield from check_go_exporter(setup.export, setup.export.go, hub.client)
        return
    broker = yield from connect(setup.export.kafka)
    if broker is None:
        return
    topics = setup.export.topics
    if setup.role == Role.EXPORT:
        exporter = ExporterChecks(broker, setup.export, hub.uid)
        yield from exporter.run()
        names = [each.topic for each in exporter.topics]
        yield from check_event_hubs(broker, names, setup.export)
        ledgers = {setup.export.hub: topics.state(setup.export.hub)}
        yield from check_clocks(broker, ledgers, hub.clock_skew)
    elif setup.role == Role.SERVE:
        shared = bool(setup.group) or "://" in (setup.database or "")
        published = {"alerts": setup.alerts_topic, "fleet events": setup.fleet_topic}
        yield from check_global_hub(broker, topics, published, shared=shared, group=setup.group)
        if setup.resync_topic:
            yield check_resync(broker, setup.resync_topic)
        yield from check_event_hubs(broker, [each for each in published.values() if each])
        ledgers = {
            name: each for each in broker.metadata.topics if (name := topics.state_hub(each))
        }
        yield from check_clocks(broker, ledgers, hub.clock_skew)
    else:
        yield from check_reader(broker, topics.events_prefix)
