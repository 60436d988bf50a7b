"""What the loss of one broker would do to a topic."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from fleetwire.doctor.broker import BrokerProbe, asking
from fleetwire.doctor.findings import Check, Finding
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka.topic_fitting import IN_SYNC_REPLICAS, REPLICAS
from fleetwire_runtime.kafka.topics import known_brokers, topic_config, write_obstacle

TRANSACTIONS_TOPIC = "__transaction_state"
OFFSETS_TOPIC = "__consumer_offsets"

_NAMES_SHOWN = 5
_BRING_BACK = "bring the brokers back"


class Doubt(NamedTuple):
    detail: str
    fix: str


def doubts_about(broker: BrokerProbe, topic: str, config: Mapping[str, str]) -> Iterator[Doubt]:
    """`config` is empty if we may not read it."""
    partitions = broker.metadata.topics[topic].partitions.values()
    replicas, brokers = _replicas_of(broker, topic), len(known_brokers(broker.metadata))
    if obstacle := write_obstacle(broker.metadata, topic, config):
        fix = f"{_BRING_BACK} or add replicas, or lower min.insync.replicas"
        yield Doubt(f"{obstacle}, so writes may fail", fix)
    elif behind := [each for each in partitions if len(each.isrs) < len(each.replicas)]:
        worst = min(behind, key=lambda each: len(each.isrs))
        yield Doubt(
            f"only {len(worst.isrs)} of {len(worst.replicas)} replicas in sync", _BRING_BACK
        )
    if replicas < (wanted := min(brokers, REPLICAS)):
        then = f", then set min.insync.replicas={IN_SYNC_REPLICAS}" if wanted == REPLICAS else ""
        cost = "loses data" if replicas == 1 else "loses data or stops writes"
        yield Doubt(
            f"{_counted(replicas)} on {brokers} brokers, so the loss of one {cost}",
            f"raise the replicas to {wanted} with kafka-reassign-partitions.sh{then}",
        )
    elif replicas >= REPLICAS and config.get("min.insync.replicas") == "1":
        yield Doubt(
            "min.insync.replicas=1, so a write that only one broker has may be acknowledged",
            f"set min.insync.replicas={IN_SYNC_REPLICAS}",
        )
    if replicas > 1 and config.get("unclean.leader.election.enable") == "true":
        yield Doubt(
            "a replica that lacks records may become the leader",
            "set unclean.leader.election.enable=false",
        )


def durability(broker: BrokerProbe, topics: Sequence[str], *, settings_seen: bool) -> str:
    """Of topics that raise no doubt."""
    replicas = min(_replicas_of(broker, topic) for topic in topics)
    if replicas == 1:
        return "1 replica, as there is one broker: the data is lost with its disk"
    if replicas < REPLICAS:
        return f"{replicas} replicas, as there are no more brokers: a write may be on one alone"
    if not settings_seen:
        return f"{replicas} replicas, in sync; we may not read min.insync.replicas"
    return f"{replicas} replicas, in sync, and each write is on {IN_SYNC_REPLICAS} at least"


def warning(check: Check, doubts: Sequence[Doubt]) -> Finding:
    details, fixes = (dict.fromkeys(column) for column in zip(*doubts, strict=True))
    return check.warning("; ".join(details), "; ".join(fixes))


def check_replicas(broker: BrokerProbe, label: str, topics: Sequence[str]) -> Iterator[Finding]:
    """Nothing for topics that are missing, or hidden from us."""
    if seen := sorted(filter(broker.has, topics)):
        yield asking(Check("kafka", f"{label} replicas"), partial(_replicated, broker, seen))


def _replicated(broker: BrokerProbe, topics: Sequence[str], check: Check) -> Finding:
    doubted: dict[Doubt, list[str]] = {}
    settings_seen = True
    for topic in topics:
        config: Mapping[str, str] = {}
        with suppress(Unavailable):
            config = topic_config(broker.connection, topic)
        settings_seen &= bool(config)
        for doubt in doubts_about(broker, topic, config):
            doubted.setdefault(doubt, []).append(topic)
    if not doubted:
        return check.ok(durability(broker, topics, settings_seen=settings_seen))
    return warning(
        check, [Doubt(f"{some_of(names)}: {it.detail}", it.fix) for it, names in doubted.items()]
    )


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _replicas_of(broker: BrokerProbe, topic: str) -> int:
    partitions = broker.metadata.topics[topic].partitions.values()
    return min((len(each.replicas) for each in partitions), default=0)


def _counted(replicas: int) -> str:
    return "1 replica" if replicas == 1 else f"{replicas} replicas"
