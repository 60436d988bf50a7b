"""A restore of etcd under the running exporters, and what they must tell of it.

The fleet stands still from the backup to the restore, so that its story stays true. Meanwhile
witnesses change, are seen to, and are then taken back by the restore.
"""

import itertools
import time

from tests.chaos.generator import Generator
from tests.chaos.story import GONE, Step, Write, policy_words
from tests.objects import ManagedCluster, Policy
from tests.servers.api_server import ApiServer

TOLD_WITHIN_SECONDS = 60
_RECOVERY_SECONDS = 120


class Rollback:
    def __init__(self, api: ApiServer, generator: Generator) -> None:
        self._api = api
        self._generator = generator
        self._numbers = itertools.count(1)
        self.delays: list[float] = []
        """From each restore until all that it took back was on Kafka."""

    def carry_out(self) -> None:
        generator, number = self._generator, next(self._numbers)
        old, new = ManagedCluster(f"before-{number}"), ManagedCluster(f"after-{number}")
        replica = Policy("limits", "witnesses")
        with generator.paused():
            generator.take(Step(old, Write.CREATE, phase="Pending"))
            generator.take(Step(old.imported(1), Write.STATUS, "Imported", "Importing"))
            generator.take(Step(old.available(2), Write.STATUS, "Available", "Available", at=2))
            self._await_events(old)
            backup, as_backed_up = self._api.snapshot(), old.snapshot()["status"]
            generator.take(Step(old.silent(3), Write.STATUS, "Unavailable", "Unavailable"))
            generator.take(Step(new, Write.CREATE, phase="Pending"))
            generator.take(Step(new.imported(4), Write.STATUS, "Imported", "Importing"))
            generator.take(Step(replica, Write.CREATE, policy_words(None, "Unknown", None, "")))
            self._await_events(old, new, replica)
            self._api.restore(backup)
            restored_at = time.monotonic()
            old.status = as_backed_up
            removed = policy_words("Unknown", "Unknown", "Removed", "")
            generator.undone(Step(old, Write.STATUS, "Available", "Available", at=5))
            generator.undone(Step(new, Write.REMOVE, "Detached", GONE))
            generator.undone(Step(replica, Write.REMOVE, removed))
        # No other fault of the API server, which would end the watches, may come to the rescue.
        self._await_events(old, new, replica)
        self.delays.append(time.monotonic() - restored_at)

    def _await_events(self, *witnesses) -> None:
        deadline = time.monotonic() + _RECOVERY_SECONDS
        while any(map(self._generator.unseen, witnesses)) and time.monotonic() < deadline:
            time.sleep(0.1)
