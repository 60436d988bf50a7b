"""One policy's verdict turning on many clusters at once, as a few lines and a count."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from rich.text import Text

from fleetwire.demo.lines import Firing
from fleetwire_runtime.text import one_line
from fleetwire_schemas.events import Event, PolicyEvent

SHOWN = 3
_QUIET = timedelta(seconds=1)


class _Turn(NamedTuple):
    hub: str
    policy: str
    verdict: str


@dataclass
class _Burst:
    last_at: datetime
    event_ids: list[str] = field(default_factory=list)
    firings: Counter[Firing] = field(default_factory=Counter)
    """Of the hidden events, and not yet told."""
    summed_up: bool = False


class Bursts:
    def __init__(self) -> None:
        self._latest: dict[_Turn, _Burst] = {}

    def add(self, event: Event) -> None:
        body = event.body
        if isinstance(body, PolicyEvent) and body.transition:
            turn = _Turn(event.hub, f"{body.policy_namespace}/{body.policy_name}", body.transition)
            burst = self._latest.get(turn)
            if burst is None or burst.summed_up:
                burst = self._latest[turn] = _Burst(event.time)
            burst.last_at = event.time
            burst.event_ids.append(event.id)

    def hides(self, event_id: str) -> bool:
        return self._hiding(event_id) is not None

    def absorbs(self, event_id: str, firing: Firing) -> bool:
        """The firing of a hidden event is counted with its burst."""
        if burst := self._hiding(event_id):
            burst.firings[firing] += 1
        return burst is not None

    def sum_up(self, now: datetime) -> list[Text]:
        """A line for each that has ended and hid something, and what that fired."""
        lines = []
        for turn, burst in self._latest.items():
            if not burst.summed_up and now - burst.last_at >= _QUIET:
                burst.summed_up = True
                if hidden := len(burst.event_ids[SHOWN:]):
                    more = f"and {hidden} more"
                    line = f"{'':8}  {turn.hub:10}  {more:18}  {turn.verdict:22}  "
                    lines.append(Text(line + one_line(turn.policy), "bold"))
            if burst.summed_up:
                for firing, count in burst.firings.items():
                    lines += firing.lines(f"and {count} more")
                burst.firings.clear()
        return lines

    def _hiding(self, event_id: str) -> _Burst | None:
        return next((it for it in self._latest.values() if event_id in it.event_ids[SHOWN:]), None)
