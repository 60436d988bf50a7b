"""The readers of one process, and what they know together."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from fleetwire_consumers.globalhub.reader import Reader, Share
from fleetwire_consumers.globalhub.upkeep import CaughtUp, Upkeep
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
        upkeep: Upkeep,
    ) -> None:
        self._upkeep = upkeep
        side_by_side = group and database.is_postgres
        shares = list(Share) if side_by_side else [Share.EVENTS | Share.STATE]
        self._all: list[Reader] = []
        with ExitStack() as streams:
            for share in shares:
                self._all.append(Reader(kafka, database, topics, share, group, upkeep.note_rate))
                streams.enter_context(self._all[-1].stream)
            self._streams = streams.pop_all()
        self._told: list[CaughtUp | None] = [None] * len(self._all)

    def close(self) -> None:
        self._streams.close()

    def problems(self) -> list[str]:
        return list(dict.fromkeys(each for it in self._all for each in it.pump.problems()))

    def run(self, stop: threading.Event) -> None:
        """Until stopped, or until one of them fails for good."""
        *others, ours = self._all
        done = threading.Event()
        with ThreadPoolExecutor(thread_name_prefix="reader") as pool, ExitStack() as stack:
            stack.callback(done.set)
            runs = [pool.submit(each.pump.run, done, each.review_when_due) for each in others]

            def between_batches() -> None:
                for ended in (each for each in runs if each.done()):
                    ended.result()
                ours.review_when_due()
                self._tell_upkeep()

            ours.pump.run(stop, between_batches)

    def catch_up(self, stop: threading.Event) -> None:
        """With what is there now. Only outside a group, where one reader has every topic."""
        [reader] = self._all
        reader.catch_up(stop)
        self._upkeep.caught_up = CaughtUp(reader.aimed_at, others=frozenset())

    def _tell_upkeep(self) -> None:
        """We have caught up only as far as the slowest has."""
        self._upkeep.behind = any(each.behind for each in self._all)
        latest = [each.caught_up for each in self._all]
        news = [it for it, told in zip(latest, self._told, strict=True) if it and it != told]
        if len(news) == len(latest):
            others = frozenset(hub for each in news for hub in each.others)
            self._upkeep.caught_up = CaughtUp(min(each.at for each in news), others)
            self._told = latest
