"""Asks the hub, every few seconds, what no watch would tell: whether it has gone back in time."""

import threading
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus

from fleetwire_exporter.kube.client import HubError
from fleetwire_exporter.kube.timeline import Timeline
from fleetwire_exporter.kube.watcher import Watcher
from fleetwire_schemas.cloudevent import Malformed

_BLIND_SECONDS = 10.0
"""A restore takes longer than this, and so does counting up to where the hub was before."""
_WATCH_LAG_SECONDS = 1.0


class RewindMonitor:
    """Each look is at most four reads of one object, however large the hub."""

    def __init__(
        self, watchers: Sequence[Watcher], timeline: Timeline, closed: threading.Event
    ) -> None:
        self._watchers = {each.kind: each for each in watchers}
        self._timeline = timeline
        self._closed = closed

    def run(self, every: float, on_doubt: Callable[[], None]) -> None:
        timeline = self._timeline
        answered_doubt, looked_at = timeline.doubted_at, time.monotonic()
        while not self._closed.is_set():
            timeline.look_now.wait(every)
            timeline.look_now.clear()
            if timeline.doubted_at == answered_doubt and not self._closed.is_set():
                self._look()
            if time.monotonic() - looked_at > every + _BLIND_SECONDS:
                timeline.note_doubt("the hub was out of sight for a while")
            looked_at = time.monotonic()
            if timeline.doubted_at != answered_doubt:
                answered_doubt = timeline.doubted_at
                on_doubt()

    def _look(self) -> None:
        following = [each for each in self._watchers.values() if each.is_following]
        if not following:
            return
        try:
            lead = min(following, key=lambda each: each.kind.optional)
            self._timeline.note_revision(lead.ask_revision())
        except HubError as error:
            if error.status == 0 or error.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                self._timeline.note_doubt(str(error))
            return
        self._check_recent_changes()

    def _check_recent_changes(self) -> None:
        """They show a restore after which the hub has already counted past our versions."""
        recent_changes = self._timeline.recent_changes
        for recent in recent_changes.kept:
            try:
                undone = self._watchers[recent.kind].has_undone(recent)
            except (HubError, Malformed):
                recent_changes.forget(recent.kind)
                continue
            # An object that is gone may have been deleted just now. Its watch then says so.
            if (
                undone
                and not self._closed.wait(_WATCH_LAG_SECONDS)
                and recent in recent_changes.kept
            ):
                self._timeline.note_rewind(int(recent.version))
                return
