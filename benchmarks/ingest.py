"""From Kafka into the database: `serve` takes a first sync, and then a flip of every policy."""

import re
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from confluent_kafka import Consumer, TopicPartition

from benchmarks.contenders import listening, wait_for
from benchmarks.databases import SORTS
from benchmarks.ingest_records import STEPS, Copy, Recording
from benchmarks.ingest_store import Store, check_store
from benchmarks.measuring import Meter, Samples, check, parser, peak_mib, show
from benchmarks.pipeline import add_fleet_flags
from fleetwire_schemas.topics import DEFAULT_TOPICS
from tests.servers.kafka import KafkaServer

TINY = ["--runs", "1", "--hubs", "2", "--clusters", "4", "--policies", "3"]

_RECORDS_READ = re.compile(r'fleetwire_consumer_records_total{.*topic="(.+)"} (.+)')


def new_hubs(kafka, recording, count):
    kafka.delete_topics()
    return [Copy(kafka, recording, f"hub-{number}") for number in range(count)]


def publish(hubs, transactions):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda hub: hub.publish(transactions), hubs))


def floor(kafka, hubs, starts, transactions):
    """confluent-kafka alone. Returns its figures, and the offset after each partition's last."""
    count = len(hubs) * sum(len(events) + len(states) for events, states in transactions)
    consumer = Consumer(
        {"bootstrap.servers": kafka.bootstrap, "group.id": "floor", "fetch.queue.backoff.ms": 10}
    )
    with closing(consumer):
        partitions = [each for hub in hubs for each in hub.partitions]
        consumer.list_topics()
        ends, began, cpu = dict(starts), time.monotonic(), time.process_time()
        consumer.assign([TopicPartition(*each, starts.get(each, 0)) for each in partitions])
        while count:
            messages = consumer.consume(min(count, 1000), 60)
            check(messages, "the floor did not get every record")
            for each in messages:
                each.value()
                ends[each.topic(), each.partition()] = each.offset() + 1
            count -= len(messages)
        return time.monotonic() - began, time.process_time() - cpu, ends


def serve(kafka, store):
    return listening("serve", "--kafka", kafka.bootstrap, "--db", store.location)


def ingest(kafka, store, ends, *, roll_up):
    """The seconds until all is committed, each part's CPU, and the peak memory."""
    with serve(kafka, store) as service:
        parts = {"serve": [service.process.pid], "database": store.pids}
        wait_for(lambda: "reading the hubs" in service.stderr, service, interval=0.01)
        meter = Meter(**parts, broker=kafka.pids)
        wait_for(lambda: store.has_read(ends), service, interval=0.05)
        seconds, cpu, afterwards = meter.seconds(), meter.cpu_seconds(), Meter(**parts)
        wait_for(store.has_compared, service)
        if roll_up:
            wait_for(store.has_rolled_up, service, interval=0.2)
            cpu["roll-ups afterwards"] = sum(afterwards.cpu_seconds().values())
        return seconds, cpu, peak_mib(service.process.pid)


def take_step(kafka, stores, hubs, recording, step, starts):
    """Shows its figures, and returns where the partitions end. Only the first run rolls up too."""
    replicas, flipped = len(recording.truth.verdicts) * len(hubs), step == STEPS[-1]
    events = recording.truth.entries * len(hubs)
    results = defaultdict(lambda: defaultdict(Samples))
    publish(hubs, recording.steps[step])
    for run, by_sort in enumerate(stores):
        floor_seconds, floor_cpu, ends = floor(kafka, hubs, starts, recording.steps[step])
        for sort, store in by_sort.items():
            seconds, cpu, peak = ingest(kafka, store, ends, roll_up=not run)
            check_store(store, hubs, recording.truth, flipped=flipped, rolled_up=not run)
            cpu["the floor"] = floor_cpu
            figures = {
                "policies a second": replicas / seconds,
                "the floor's a second": replicas / floor_seconds,
                "our rate / the floor's": floor_seconds / seconds,
                **{f"CPU µs a policy, {part}": 1e6 * it / replicas for part, it in cpu.items()},
                "peak MiB of serve": peak,
            }
            if not run:
                figures["bytes a replica"] = store.bytes_of("objects") / replicas
                figures["bytes of its spans"] = store.bytes_of("verdict_spans") / replicas
                if flipped:
                    figures["bytes an event"] = store.bytes_of("events") / events
            for what, value in figures.items():
                results[sort][what].append(value)
    for sort, rows in results.items():
        show(f"Ingest of a {step} of {replicas:,} policies, into {sort}", rows)
    return ends


def share(kafka, recording, options):
    """Two processes on one PostgreSQL. Their own metrics say which of them read what."""
    hubs = new_hubs(kafka, recording, options.hubs)
    with Store("postgres") as store, serve(kafka, store) as first, serve(kafka, store) as second:
        both = first, second

        def members():
            [(identity,)] = store.rows("SELECT id FROM global_hub")
            [group] = admin.describe_consumer_groups([f"fleetwire-hub-{identity}"]).values()
            return sum(bool(each.assignment.topic_partitions) for each in group.result().members)

        admin = kafka.admin()
        wait_for(lambda: all("reading the hubs" in each.stderr for each in both), *both)
        wait_for(lambda: members() == 2 * len(both), *both)  # a reader of events, one of state
        ends = {}
        for transactions in recording.steps.values():
            publish(hubs, transactions)
            *_, ends = floor(kafka, hubs, ends, transactions)
        wait_for(lambda: store.has_read(ends), *both, interval=0.2)
        wait_for(store.has_compared, *both)
        check_store(store, hubs, recording.truth, flipped=True, rolled_up=False)
        read = [dict(_RECORDS_READ.findall(each.metrics())) for each in both]
    owned = [set(filter(None, map(DEFAULT_TOPICS.state_hub, topics))) for topics in read]
    check(owned[0] ^ owned[1] == {hub.name for hub in hubs}, "a hub had two readers, or none")
    check(abs(len(owned[0]) - len(owned[1])) <= 1, "the hubs were not shared evenly")
    rows = {
        f"process {number}": f"{len(names)} hubs, {sum(map(float, topics.values())):,.0f} records"
        for number, (names, topics) in enumerate(zip(owned, read, strict=True), 1)
    }
    show("Two serve processes on one PostgreSQL", rows)


def main(arguments=None):
    flags = parser(__doc__)
    add_fleet_flags(flags, 300, 45, SORTS)
    flags.add_argument("--no-sharing", action="store_true", help="leave out the second process")
    options = flags.parse_args(arguments)
    with KafkaServer(jvm_flags=["-Xmx1g"]) as kafka:
        recording = Recording(kafka, options.clusters, options.policies)
        hubs, ends = new_hubs(kafka, recording, options.hubs), {}
        with ExitStack() as stack:
            stores = [
                {sort: stack.enter_context(Store(sort)) for sort in options.databases}
                for _ in range(options.runs)
            ]
            for step in STEPS:
                ends = take_step(kafka, stores, hubs, recording, step, ends)
        if not options.no_sharing:
            share(kafka, recording, options)


if __name__ == "__main__":
    main()
