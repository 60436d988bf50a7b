"""Runs the checks that a set-up calls for."""

from collections.abc import Iterator
from dataclasses import dataclass

from fleetwire.doctor.broker import connect
from fleetwire.doctor.clocks import check_clocks
from fleetwire.doctor.findings import Finding, Role
from fleetwire.doctor.hub import HubChecks
from fleetwire.doctor.reading import check_global_hub, check_reader
from fleetwire.doctor.receiver import check_receiver
from fleetwire.doctor.writing import ExporterChecks
from fleetwire_exporter.settings import ExportSettings


@dataclass(frozen=True, kw_only=True)
class Setup:
    export: ExportSettings
    """Its Kafka settings and topics serve every role."""
    check_hub: bool
    all_kinds_named: bool
    role: Role | None
    """With None, Kafka is not checked."""
    database: str | None
    group: str | None
    alerts_topic: str
    fleet_topic: str


def examine(setup: Setup) -> Iterator[Finding]:
    hub = HubChecks(setup.export, all_named=setup.all_kinds_named)
    if setup.check_hub:
        yield from hub.run()
    if setup.export.to:
        yield from check_receiver(setup.export.to)
    if setup.role:
        yield from _kafka(setup, hub)
    if setup.database:
        from fleetwire.doctor.database import check_database  # the base install cannot

        yield from check_database(setup.database)


def _kafka(setup: Setup, hub: HubChecks) -> Iterator[Finding]:
    broker = yield from connect(setup.export.kafka)
    if broker is None:
        return
    topics = setup.export.topics
    if setup.role == Role.EXPORT:
        yield from ExporterChecks(broker, setup.export, hub.uid).run()
        ledgers = {setup.export.hub: topics.state(setup.export.hub)}
        yield from check_clocks(broker, ledgers, hub.clock_skew)
    elif setup.role == Role.SERVE:
        shared = bool(setup.group) or "://" in (setup.database or "")
        published = {"alerts": setup.alerts_topic, "fleet events": setup.fleet_topic}
        yield from check_global_hub(broker, topics, published, shared=shared, group=setup.group)
        ledgers = {
            name: each for each in broker.metadata.topics if (name := topics.state_hub(each))
        }
        yield from check_clocks(broker, ledgers, hub.clock_skew)
    else:
        yield from check_reader(broker, topics.events_prefix)
