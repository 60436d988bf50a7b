"""The bounded queue between the watches and the session."""

import threading

from fleetwire_exporter.changes import ChangeSet

CAPACITY = 2000
_BURST_SECONDS = 0.003


class Closed(Exception):
    """Nobody will take what is put in."""


class Stalled(Exception):
    """It stayed full for longer than the caller would wait."""


class Inbox:
    """When it is full the watches wait, and the hub keeps the backlog in our place."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._change_sets: list[ChangeSet] = []
        self.size = 0
        self.closed = False

    def wait_for_room(self, timeout: float | None = None) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: self.size < CAPACITY or self.closed, timeout):
                raise Stalled
            if self.closed:
                raise Closed

    def put(self, change_set: ChangeSet, timeout: float | None = None) -> None:
        with self._changed:
            if self.size >= CAPACITY or self.closed:
                self.wait_for_room(timeout)
            was_empty = not self._change_sets
            if not was_empty and change_set.from_a_watch and self._change_sets[-1].from_a_watch:
                self._change_sets[-1].changes += change_set.changes
            else:
                self._change_sets.append(change_set)
            self.size += max(len(change_set.changes), 1)
            if was_empty or self.size >= CAPACITY:
                self._changed.notify_all()

    def take(self, timeout: float) -> list[ChangeSet]:
        """All that is there, also after `close`. The rest of a burst is waited for."""
        with self._changed:
            if self._changed.wait_for(lambda: self._change_sets or self.closed, timeout):
                self._changed.wait_for(lambda: self.size >= CAPACITY or self.closed, _BURST_SECONDS)
            taken, self._change_sets, self.size = self._change_sets, [], 0
            self._changed.notify_all()
            return taken

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()
