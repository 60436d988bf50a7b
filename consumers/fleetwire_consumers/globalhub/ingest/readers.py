"""The readers of one process, and what they know together."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from fleetwire_consumers.globalhub.db.progress import IngestProgress
from fleetwire_consumers.globalhub.ingest.reader import Reader, TopicKind
from fleetwire_consumers.globalhub.ingest.status import IngestStatus
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.topics import Topics


class Readers:
    """On PostgreSQL events and state have one each, so that one works while the other waits.

    They are members of the group like any two processes, and share nothing else with each other.
    """

    def __init__(
        self,
        kafka: KafkaSettings,
        database: Database,
        topics: Topics,
        group: str | None,
        status: IngestStatus,
    ) -> None:
        self._status = status
        side_by_side = group and database.is_postgres
        by_reader = list(TopicKind) if side_by_side else [TopicKind.EVENTS | TopicKind.STATE]
        self._all: list[Reader] = []
        with ExitStack() as streams:
            for kinds in by_reader:
                self._all.append(Reader(kafka, database, topics, kinds, group, status.note_rate))
                streams.enter_context(self._all[-1].stream)
            self._streams = streams.pop_all()

    def close(self) -> None:
        self._streams.close()

    def problems(self) -> list[str]:
        return list(dict.fromkeys(each for it in self._all for each in it.pump.problems()))

    def kafka_answers(self) -> bool:
        return not any(each.stream.problem for each in self._all)

    def run(self, stop: threading.Event, on_start: Callable[[], None]) -> None:
        """Until stopped, or until one of them fails for good.

        `on_start` waits until the database has all that can be read, so it follows no failed start.
        """
        *others, ours = self._all
        done = threading.Event()
        started = False
        with ThreadPoolExecutor(thread_name_prefix="reader") as pool, ExitStack() as stack:
            stack.callback(done.set)
            runs = [pool.submit(each.run, done) for each in others]

            def between_batches() -> None:
                nonlocal started
                for ended in (each for each in runs if each.done()):
                    ended.result()
                self._update_status()
                if not started and (it := self._status.progress) and it.where_readable:
                    on_start()
                    started = True

            ours.run(stop, between_batches)

    def catch_up(self, stop: threading.Event) -> str | None:
        """With what is there now. Only outside a group, where one reader has every topic.

        Returns why a part of it could not be read.
        """
        [reader] = self._all
        reader.catch_up(stop)
        self._update_status()
        return reader.stream.obstacle

    def _update_status(self) -> None:
        self._status.behind = any(each.behind for each in self._all)
        known = [each.progress for each in self._all if each.progress]
        if len(known) == len(self._all):
            self._status.progress = IngestProgress.of_all(known)
