"""Follows the hubs' tasks topics, and keeps a row for each task that its hub has yet to answer.

Only what names a task is stored, never what it carries.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from confluent_kafka import Message

from fleetwire_consumers.globalhub.db import hubs, kv_store, locks, values
from fleetwire_consumers.globalhub.db.objects import read_state
from fleetwire_consumers.globalhub.db.tables import objects, sent_tasks
from fleetwire_consumers.storage import bulk
from fleetwire_consumers.storage.database import Database
from fleetwire_consumers.storage.server_run import server_run
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka import Connection, KafkaSettings
from fleetwire_runtime.kafka.follower import Follower, sent_at
from fleetwire_runtime.kafka.headers import headers_of
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.tasks import KEPT_AFTER_EXPIRY, Result, Task, decode_task
from fleetwire_schemas.topics import Topics, hub_of

_LOOK_SECONDS = 3.0
_ASK_FOR_RIGHTS_SECONDS = 300.0
_SILENCE_SECONDS = 20.0


class SentTasks:
    """Several processes may run it: a topic's offset is stored with its rows, under one lock."""

    def __init__(self, database: Database, kafka: KafkaSettings, topics: Topics) -> None:
        self._database = database
        self._kafka = kafka
        self._topics = topics
        self._connection: Connection | None = None
        self._follower: Follower | None = None
        self._topic_ids: dict[str, str] = {}
        self._server_run = 0
        self._visible: dict[str, bool] = {}
        self._next_look = self._next_asking = 0.0

    def keep_up(self) -> None:
        """Takes in what has come, and does not wait for more."""
        try:
            if time.monotonic() >= self._next_look:
                self._look()
                self._drop_answered()
                self._next_look = time.monotonic() + _LOOK_SECONDS
            deadline = time.monotonic() + _LOOK_SECONDS
            while time.monotonic() < deadline and self._read(0):
                pass
        except Exception:
            self.close()  # what was read and not stored is read again
            raise

    def catch_up(self, stop: threading.Event) -> None:
        try:
            self._look()
            heard_at = time.monotonic()
            while self._follower and not (all(self._follower.at_end.values()) or stop.is_set()):
                if self._read(0.1):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > _SILENCE_SECONDS:
                    raise Unavailable("cannot read the tasks topics to their ends")
            self._drop_answered()
        finally:
            self.close()

    def close(self) -> None:
        if self._follower is not None:
            self._follower.close()
        self._connection = self._follower = None
        self._next_look = 0.0

    def _look(self) -> None:
        if self._connection is not None and self._connection.outdated():
            self.close()
        connection = self._connection = self._connection or Connection(self._kafka)
        metadata = connection.metadata()
        names = [each for each in metadata.topics if self._hub_of(each)]
        ids = connection.topic_ids(metadata, names)
        self._note_hidden(connection, names)
        with self._database.reading() as database:
            run_before, self._server_run = self._server_run, server_run(database)
        if self._follower is not None:
            if ids == self._topic_ids and self._server_run == run_before:
                return
            self._follower.close()
        self._topic_ids, self._follower = ids, Follower(connection) if ids else None
        gone = sent_tasks.c.topic_id.not_in(ids.values())
        with self._database.reading() as database:
            starts = {topic: self._next_offset(database, topic) for topic in ids}
            outdated = database.scalar(sa.select(sa.exists().where(gone)))
        if outdated:
            with self._database.writing() as database:
                locks.lock_jobs(database)
                database.execute(sent_tasks.delete().where(gone))
                kv_store.take_all(database, kv_store.TASKS_READ, but=ids.values())
        if self._follower is not None:
            self._follower.follow_from(starts)

    def _note_hidden(self, connection: Connection, listed: Sequence[str]) -> None:
        """Kafka leaves out what we may not see, and `get tasks` must not call that none."""
        if time.monotonic() >= self._next_asking:
            self._visible, self._next_asking = {}, time.monotonic() + _ASK_FOR_RIGHTS_SECONDS
        self._visible |= dict.fromkeys(listed, True)
        with self._database.reading() as database:
            known = [each.name for each in hubs.load_all(database) if not each.go_agent]
            noted = kv_store.read(database, kv_store.TASKS_HIDDEN, {})
        topics = {hub: self._topics.tasks(hub) for hub in known}
        for topic in topics.values() - self._visible.keys():
            self._visible[topic] = connection.may_see(topic)
        if (hidden := {hub: it for hub, it in topics.items() if not self._visible[it]}) != noted:
            with self._database.writing() as database:
                kv_store.write(database, kv_store.TASKS_HIDDEN, hidden)

    def _read(self, seconds: float) -> bool:
        if records := self._follower.read(seconds) if self._follower else []:
            with self._database.writing() as database:
                if server_run(database) != self._server_run:
                    raise Unavailable("the database server has changed, and may lack some tasks")
                locks.lock_jobs(database)
                for topic, together in groupby(records, key=lambda each: each.topic() or ""):
                    self._store(database, topic, list(together))
        return bool(records)

    def _store(self, database: sa.Connection, topic: str, records: Sequence[Message]) -> None:
        hub, topic_id = self._hub_of(topic), self._topic_ids[topic]
        next_offset = self._next_offset(database, topic)
        for record in (each for each in records if (each.offset() or 0) >= next_offset):
            next_offset = (record.offset() or 0) + 1
            with suppress(Malformed):  # a tombstone, or a record that its hub will refuse
                task = decode_task(headers_of(record), record.value() or b"")
                if not _withdraw(database, hub, task):
                    place = {"hub": hub, "topic_id": topic_id, "record_offset": record.offset()}
                    bulk.upsert(database, sent_tasks, [place | _row(task, record)])
        kv_store.write(database, kv_store.TASKS_READ + topic_id, next_offset)

    def _next_offset(self, database: sa.Connection, topic: str) -> int:
        return int(kv_store.read(database, kv_store.TASKS_READ + self._topic_ids[topic]))

    def _hub_of(self, topic: str) -> str:
        return hub_of(topic, self._topics.tasks_prefix) or ""

    def _drop_answered(self) -> None:
        with self._database.reading() as database:
            over = _over(database)
        if over:
            with self._database.writing() as database:
                locks.lock_jobs(database)
                names = ("hub", "key", "record_offset")
                same = [sent_tasks.c[name] == sa.bindparam(f"its_{name}") for name in names]
                rows = [{f"its_{name}": row[name] for name in names} for row in over]
                database.execute(sent_tasks.delete().where(*same), rows)


def _row(task: Task, record: Message) -> dict[str, Any]:
    about = {name: getattr(task.target, name, None) for name in ("kind", "namespace", "name")}
    return about | {
        "key": values.name(task.key),
        "id": task.id,
        "action": task.action.value,
        "cluster": task.cluster_name,
        "origin": task.origin,
        "dry_run": task.dry_run,
        "sent_at": sent_at(record),
        "expires_at": task.expires_at,
        "cancels": task.cancels,
        "cancelled": False,
    }


def _withdraw(database: sa.Connection, hub: str, task: Task) -> bool:
    """Whether it is a cancel that has found its tasks here, and so needs no row of its own."""
    if task.cancels is None or task.dry_run:
        return False
    ours = sent_tasks.c.hub == hub
    alike = sa.select(sent_tasks.c.id).where(ours, sent_tasks.c.id.startswith(task.cancels))
    if ids := list(filter(task.withdraws, database.scalars(alike))):
        named = bulk.among(database, sent_tasks.c.id, ids)
        database.execute(sent_tasks.update().where(ours, named).values(cancelled=True))
    return bool(ids)


def _over(database: sa.Connection) -> list[sa.RowMapping]:
    """Those that are answered, were answered and forgotten, or are too old to get an answer."""
    known = {each.name: each for each in hubs.load_all(database)}
    same = (objects.c.hub == sent_tasks.c.hub) & (objects.c.key == sent_tasks.c.key)
    columns = sent_tasks.c["hub", "key", "topic_id", "record_offset", "expires_at"]
    query = sa.select(*columns, objects.c.state).select_from(sent_tasks.outerjoin(objects, same))
    long_ago = datetime.now(UTC) - KEPT_AFTER_EXPIRY
    over = []
    for row in database.execute(query).mappings():
        forgotten = known[row["hub"]].tasks_answered if row["hub"] in known else None
        answered = (forgotten or {}).get(row["topic_id"], -1)
        with suppress(Malformed):
            notes = Result.from_state(row["state"] and read_state(row["state"])).notes
            answered = max(answered, notes.last_offset if notes.topic == row["topic_id"] else -1)
        if answered >= row["record_offset"] or (row["expires_at"] or long_ago) < long_ago:
            over.append(row)
    return over
