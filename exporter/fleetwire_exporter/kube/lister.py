"""Lists every kind once, and watches none."""

from functools import partial

from fleetwire_exporter.kube.inbox import Closed
from fleetwire_exporter.kube.reader import HubReader, report_absence, start_thread, status_of
from fleetwire_exporter.kube.watcher import Watcher


class HubLister(HubReader):
    """A kind that fails is not tried again: its watcher's health says why."""

    def _read(self) -> None:
        ready = self._catch_up_clusters(self.watchers)
        for thread in [start_thread(partial(self._list, it), it.kind.label) for it in ready]:
            thread.join()

    def _list(self, watcher: Watcher) -> None:
        try:
            for change_set in () if watcher.kind.is_cluster_part else watcher.listing():
                self.inbox.put(change_set)
        except Closed:
            return
        except Exception as error:
            if not self._closed.is_set():
                self._note_failure(watcher, error)
        report_absence(watcher)

    def _is_fatal(self, error: Exception) -> bool:
        return status_of(error) == 0  # each further kind would take as long to get no answer
