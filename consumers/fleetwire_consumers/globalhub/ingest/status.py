"""What the readers tell the jobs, which run in other threads."""

import time

from fleetwire_consumers.globalhub.db.progress import IngestProgress

_BURST_RECORDS_A_SECOND = 2000
_BURST_OVER_SECONDS = 2.0


class IngestStatus:
    def __init__(self) -> None:
        self.progress: IngestProgress | None = None
        """None until every reader has told of its own."""
        self.behind = False
        """Some reader has records left to read."""
        self._burst_until = 0.0

    @property
    def in_a_burst(self) -> bool:
        return time.monotonic() < self._burst_until

    def note_rate(self, records_a_second: float) -> None:
        if records_a_second >= _BURST_RECORDS_A_SECOND:
            self._burst_until = time.monotonic() + _BURST_OVER_SECONDS
