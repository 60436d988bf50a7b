"""This machine's clock, the API server's and each hub's, held against the broker's."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from functools import partial

from confluent_kafka import OFFSET_END, TIMESTAMP_LOG_APPEND_TIME, TopicPartition

from fleetwire.doctor.broker import BrokerProbe, asking
from fleetwire.doctor.findings import Check, Finding
from fleetwire.doctor.replicas import some_of
from fleetwire_exporter.kube.client import HubClient, HubError
from fleetwire_exporter.publish.kafka.ledger_topic import LedgerTopic
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.clock import NOTICEABLE_SKEW_SECONDS
from fleetwire_schemas.ledger import HEARTBEAT_SECONDS
from fleetwire_schemas.state import Heartbeat

_NEXT_HEARTBEAT_SECONDS = HEARTBEAT_SECONDS + 2
_READERS = 8
_FIX = "keep the clock of each machine by NTP"


def api_server_skew(client: HubClient) -> float | None:
    """The least by which it can be ahead of this machine, by its Date header."""
    with suppress(HubError, TypeError, ValueError):
        asked = time.time()
        with client.request("GET", "/version") as response:
            answered = time.time()
            date = parsedate_to_datetime(response.headers.get("Date", "")).timestamp()
        return min(max(0.0, date - answered), date + 1 - asked)
    return None


def check_api_server_clock(skew: float | None) -> Finding:
    check = Check("hub", "clock")
    if skew is None:
        return check.skipped("the API server does not give the time")
    detail = f"the API server {_compared(skew)} this machine"
    if _noticeable(skew):
        return check.warning(f"{detail}, whose clock an exporter here takes for the hub's", _FIX)
    return check.ok(detail)


def check_clocks(
    broker: BrokerProbe, ledgers: Mapping[str, str], api_skew: float | None
) -> Iterator[Finding]:
    """`ledgers` has each hub's state topic."""
    with ThreadPoolExecutor(_READERS) as pool:
        found = pool.map(partial(_last_heartbeat, broker), ledgers.values())
        heartbeats = {hub: each for hub, each in zip(ledgers, found, strict=True) if each}
    yield _hubs(heartbeats, Check("kafka", "hub clock"))
    stamps = {
        ledgers[hub]: each.time.timestamp() - each.clock_skew
        for hub, each in heartbeats.items()
        if each.clock_skew is not None
    }
    yield asking(Check("kafka", "clock"), partial(_this_machine, broker, stamps, api_skew))


def _last_heartbeat(broker: BrokerProbe, topic: str) -> Heartbeat | None:
    with suppress(Failure):  # which the checks of rights and of the ledger report
        if broker.has(topic):
            ledger = LedgerTopic(broker.connection, topic, lambda: None)
            return ledger.last_heartbeat(committed=False)
    return None


def _hubs(heartbeats: Mapping[str, Heartbeat], check: Check) -> Finding:
    if not heartbeats:
        return check.skipped("there is no heartbeat that we can read")
    skews = {hub: heartbeats[hub].clock_skew for hub in sorted(heartbeats)}
    unknown = [hub for hub, skew in skews.items() if skew is None]
    off = [
        f"{hub} {_compared(it)} the broker" for hub, it in skews.items() if it and _noticeable(it)
    ]
    details, fixes = [], []
    if off:
        details.append(f"by its last heartbeat, {some_of(off)}; readers allow for that")
        fixes.append(_FIX)
    if unknown:
        details.append(f"the last heartbeat of {some_of(unknown)} gives no skew")
        fixes.append("upgrade the exporter, and set message.timestamp.type=LogAppendTime")
    if details:
        return check.warning("; ".join(details), "; ".join(fixes))
    return check.ok(f"{some_of(list(skews))}: the last heartbeat agrees with the broker")


def _this_machine(
    broker: BrokerProbe, stamps: Mapping[str, float], api_skew: float | None, check: Check
) -> Finding:
    """Kafka tells the time only by stamping a record, and we write none."""
    if not stamps:
        return check.skipped("the broker's time shows only in an exporter's heartbeats")
    age = time.time() - max(stamps.values())
    if -NOTICEABLE_SKEW_SECONDS < age < _NEXT_HEARTBEAT_SECONDS:
        return check.ok(f"this machine is within {_NEXT_HEARTBEAT_SECONDS:.0f}s of the broker")
    skew = _skew_at_next_record(broker, list(stamps))
    if skew is None and age < 0:
        return check.warning(f"this machine {_compared(age)} the broker, or more", _FIX)
    if skew is None:
        return check.skipped("no exporter is running, whose heartbeat would show the broker's time")
    detail = f"this machine {_compared(skew)} the broker"
    if api_skew is not None:
        detail += f", and the API server {_compared(skew + api_skew)} the broker"
    return check.warning(detail, _FIX) if _noticeable(skew) else check.ok(detail)


def _skew_at_next_record(broker: BrokerProbe, topics: list[str]) -> float | None:
    required = {"group.id": topics[0], "isolation.level": "read_uncommitted"}
    with closing(broker.connection.consumer(required)) as consumer:
        consumer.assign([TopicPartition(topic, 0, OFFSET_END) for topic in topics])
        deadline = time.monotonic() + _NEXT_HEARTBEAT_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            record = consumer.poll(min(left, 0.5))
            if record is not None and record.error() is None:
                clock, stamp = record.timestamp()
                if clock == TIMESTAMP_LOG_APPEND_TIME:
                    return time.time() - stamp / 1000
    return None


def _noticeable(skew: float) -> bool:
    return abs(skew) >= NOTICEABLE_SKEW_SECONDS


def _compared(skew: float) -> str:
    if not _noticeable(skew):
        return "agrees with"
    return f"is {abs(skew):.0f}s {'ahead of' if skew > 0 else 'behind'}"
