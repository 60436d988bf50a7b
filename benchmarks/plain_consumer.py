"""The consumer of the plain pipeline: python -m benchmarks.plain_consumer KAFKA DATABASE TOPIC...

Each event is one database transaction. Kafka's offsets are committed in the background.
"""

import sqlite3
import sys

import psycopg
from cloudevents.core.bindings.kafka import KafkaMessage, from_binary
from cloudevents.core.formats.json import JSONFormat
from confluent_kafka import Consumer

TABLES = (
    """CREATE TABLE verdicts (hub TEXT, cluster TEXT, policy TEXT, compliance TEXT, message TEXT,
       since TEXT, PRIMARY KEY (hub, cluster, policy))""",
    """CREATE TABLE events (id TEXT PRIMARY KEY, hub TEXT, cluster TEXT, policy TEXT,
       previous TEXT, at TEXT, body TEXT)""",
    "CREATE INDEX events_by_cluster ON events (hub, cluster, at)",
)
VERDICT = """INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (hub, cluster, policy)
    DO UPDATE SET compliance = excluded.compliance, message = excluded.message,
    since = excluded.since"""
EVENT = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
FORMAT = JSONFormat()


def connect(database):
    if database.startswith("postgresql://"):
        return psycopg.connect(database), "%s"
    connection = sqlite3.connect(database)
    connection.execute("PRAGMA journal_mode=WAL")
    return connection, "?"


def main(kafka, database, *topics):
    connection, placeholder = connect(database)
    for statement in TABLES:
        connection.execute(statement)
    connection.commit()
    put_verdict, add_event = (each.replace("?", placeholder) for each in (VERDICT, EVENT))
    consumer = Consumer(
        {
            "bootstrap.servers": kafka,
            "group.id": topics[0],
            "auto.offset.reset": "earliest",
            "enable.auto.offset.store": False,
        }
    )
    consumer.subscribe(list(topics), on_assign=lambda *_: print("ready", flush=True))
    while True:
        record = consumer.poll(1)
        if record is None or record.error():
            continue
        message = KafkaMessage(dict(record.headers()), record.key(), record.value())
        event = from_binary(message, FORMAT)
        news = event.get_data()
        place = (event.get_source(), news["clusterName"])
        if event.get_type() == "policies":
            fields = ("policyName", "compliance", "message", "createdAt")
            connection.execute(put_verdict, (*place, *(news[name] for name in fields)))
        about = (news.get("policyName"), news.get("previousCompliance"))
        at, body = event.get_time().isoformat(), record.value().decode()
        connection.execute(add_event, (event.get_id(), *place, *about, at, body))
        connection.commit()
        consumer.store_offsets(record)


if __name__ == "__main__":
    main(*sys.argv[1:])
