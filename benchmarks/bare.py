"""A flip with none of our code in it: what its records cost to compress, move and write.

Records that are already made go through confluent-kafka, as the exporter sends them, and unread
into a SQLite table with no index. No hub is watched, and nothing is parsed or compared.
"""

import multiprocessing
import sqlite3
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.ingest_records import Copy
from benchmarks.measuring import check, cpu_seconds

_PATIENCE = 300


def bare_flip(kafka, recording, names):
    """Its seconds, and the CPU seconds of each part."""
    transactions = recording.steps["flip"]
    hubs = [Copy(kafka, recording, name) for name in names]
    count = len(hubs) * sum(len(events) + len(states) for events, states in transactions)
    partitions = [each for hub in hubs for each in hub.partitions]
    producers = [Producer(hub.settings | {"compression.level": 1}) for hub in hubs]
    for producer in producers:
        producer.init_transactions()

    def write(hub, producer):
        for transaction in transactions:
            producer.begin_transaction()
            for topic, messages in zip(hub.topics, transaction, strict=True):
                for each in messages:
                    producer.produce(topic, each.value, each.key, headers=each.headers)
            producer.commit_transaction()

    context = multiprocessing.get_context("spawn")
    news, its_end = context.Pipe()
    arguments = kafka.bootstrap, partitions, count, its_end
    reader = context.Process(target=_store, args=arguments, daemon=True)
    reader.start()
    check(news.poll(_PATIENCE) and news.recv() == "ready", "the bare reader did not start")
    meters = {
        "seconds": time.monotonic,
        "producers": time.process_time,
        "consumer": lambda: cpu_seconds(reader.pid),
        "broker": lambda: cpu_seconds(kafka.pids[0]),
    }
    before = {what: read() for what, read in meters.items()}
    with ThreadPoolExecutor(len(hubs)) as pool:
        list(pool.map(write, hubs, producers))
    check(news.poll(_PATIENCE) and news.recv() == count, "the bare reader lacks records")
    figures = {what: read() - before[what] for what, read in meters.items()}
    news.send("measured")
    reader.join()
    return figures


def _store(bootstrap, partitions, count, news):
    settings = {"bootstrap.servers": bootstrap, "group.id": "bare", "fetch.queue.backoff.ms": 10}
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(f"{folder}/bare.db")) as database,
        closing(Consumer(settings | {"fetch.wait.max.ms": 100})) as consumer,
    ):
        for pragma in ("page_size=16384", "journal_mode=WAL", "synchronous=NORMAL"):
            database.execute(f"PRAGMA {pragma}")
        database.execute("CREATE TABLE records (key, value)")
        consumer.assign([TopicPartition(*each, 0) for each in partitions])
        news.send("ready")
        stored = 0
        while stored < count:
            messages = consumer.consume(min(count - stored, 5000), 0.25)
            with database:
                rows = ((each.key(), each.value()) for each in messages)
                stored += database.executemany("INSERT INTO records VALUES (?, ?)", rows).rowcount
        news.send(stored)
        news.recv()  # a process that has ended has no CPU time to read
