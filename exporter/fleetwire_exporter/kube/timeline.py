"""Whether the hub's history is still the one that our watches follow.

A restore of etcd takes the hub back to an earlier revision, from which it counts up again. A watch
from a version that the hub has yet to reach is not refused: it stays silent until then. And if
kube-apiserver was left running, its cache does the same to new watches, after it has replayed to
them the history that was undone.
"""

import math
import threading
import time

from fleetwire_exporter.kube.recent_changes import RecentChanges

_BETWEEN_BREAKS_SECONDS = 300.0


class Timeline:
    """Shared by a hub's watchers. Times are by `time.monotonic`."""

    def __init__(self, poll_seconds: float) -> None:
        self._poll_seconds = poll_seconds
        self.doubted_at = -math.inf
        """A list that began before this may be of another history."""
        self.doubt = ""
        self.replaying_undone: set[str] = set()
        """The kinds whose watches replay changes that were undone."""
        self.cache_is_stale = False
        """Some watch has replayed undone changes since kube-apiserver last restarted."""
        self.recent_changes = RecentChanges()
        self.look_now = threading.Event()
        self._undone_up_to = 0
        self._distrusted_until = -math.inf

    @property
    def is_rewound(self) -> bool:
        """Whether a watch may be silent about a change."""
        return time.monotonic() < self._distrusted_until

    def poll_is_due(self, listed_at: float) -> bool:
        """Lists stand in for watches that may be silent. It is asked as each watch request ends."""
        waited = time.monotonic() - listed_at
        return listed_at < self._distrusted_until and waited > self._poll_seconds / 2

    def note_doubt(self, cause: str) -> None:
        self.doubt, self.doubted_at = cause, time.monotonic()
        self.look_now.set()

    def note_break(self) -> None:
        """Where a proxy keeps cutting the connections to a hub that is up, few cuts cost a list."""
        if time.monotonic() - self.doubted_at > _BETWEEN_BREAKS_SECONDS:
            self.note_doubt("a connection to the hub broke")
        self.cache_is_stale = False
        self.look_now.set()

    def note_rewind(self, undone_up_to: int) -> None:
        if not self.is_rewound:
            self.note_doubt("the hub has gone back in time, as after a restore of etcd")
            self._undone_up_to = 0
        self._undone_up_to = max(self._undone_up_to, undone_up_to)
        self._distrusted_until = math.inf

    def note_revision(self, revision: int) -> None:
        """The undone history may have gone a little further than we heard, hence one more poll."""
        if self._distrusted_until == math.inf and revision > self._undone_up_to:
            self._distrusted_until = time.monotonic() + self._poll_seconds

    def note_change(self, revision: int) -> None:
        """Only a kube-apiserver that was restarted tells of a revision for the second time."""
        if 0 < revision <= self._undone_up_to and not self.replaying_undone:
            self._undone_up_to, self._distrusted_until = 0, -math.inf
