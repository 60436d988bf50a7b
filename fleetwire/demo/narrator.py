"""Shows the stream, each event with the rules that it fired."""

import threading
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from fleetwire.demo import lines
from fleetwire.demo.bursts import Bursts
from fleetwire.demo.lines import Firing
from fleetwire_schemas.alerts import AlertEvent, AlertName
from fleetwire_schemas.events import ClusterEvent, Event, PolicyEvent, ResourceEvent
from fleetwire_schemas.fleet import FleetEvent
from fleetwire_schemas.vocabulary import POLICY_REASON, ClusterReason, Compliance, ResourceReason

# Events and firings come from different consumers. Lines wait this long to be put in order.
_HOLD = timedelta(seconds=0.4)
_PAUSE_SECONDS = 0.1
_BEYOND_THE_END = timedelta(minutes=1)
_TOLD_BY_ANOTHER_LINE = (
    ResourceReason.CGU_CLUSTER_SUCCESS,  # by `Upgraded`
    ResourceReason.CLUSTER_UPGRADE_STARTED,
    ResourceReason.CURATOR_PREHOOK_STARTED,  # by their ends
    ResourceReason.CURATOR_POSTHOOK_STARTED,
)
_MINOR_STAGES = ("InstallationInProgress", "preparing-for-installation")
_STORMS = (AlertName.POLICY_STORM, AlertName.CLUSTERS_UNAVAILABLE)


class _Entry(NamedTuple):
    seen_at: datetime
    event_id: str | None
    lines: list[Text]


class _Fired(NamedTuple):
    seen_at: datetime
    event_id: str
    cluster: str
    firing: Firing

    @property
    def lines(self) -> list[Text]:
        return self.firing.lines(self.cluster)


class Narrator:
    """Every method may be called from any thread."""

    def __init__(self, console: Console) -> None:
        self.events: Counter[str] = Counter()
        """The hubs' own, by reason or policy transition."""
        self.fleet_events: Counter[str] = Counter()
        self.alerts: Counter[str] = Counter()
        """Those that opened, by name."""
        self.firings: Counter[str] = Counter()
        """The dry run's, by ruleset."""
        self._console = console
        self._lock = threading.Lock()
        self._entries: list[_Entry] = []
        self._fired: list[_Fired] = []
        self._bursts = Bursts()

    def event(self, event: Event) -> None:
        with self._lock:
            self._count(event)
            if is_news(event):
                self._bursts.add(event)
                if not self._bursts.hides(event.id):
                    seen = replace(event, time=_seen_at(event))
                    self._entries.append(_Entry(seen.time, event.id, lines.of_event(seen)))

    def firing(self, firing: Firing, event: Event | None) -> None:
        """With no `event` it is only counted."""
        with self._lock:
            self.firings[firing.ruleset] += 1
            if event and is_news(event):
                self._fired.append(_Fired(_seen_at(event), event.id, event.cluster or "-", firing))

    def printed(self, text: str) -> None:
        """By a rule that runs in earnest. Its runner may have read the event before we do."""
        with self._lock:
            self._entries.append(_Entry(datetime.now(UTC) + _HOLD, None, lines.of_print(text)))

    def run(self, stop: threading.Event) -> None:
        """One event at a time, so that a burst scrolls by and does not jump."""
        while not stop.wait(_PAUSE_SECONDS):
            self._show(self._next(datetime.now(UTC) - _HOLD))
        while due := self._next(datetime.now(UTC) + _BEYOND_THE_END):
            self._show(due)

    def _count(self, event: Event) -> None:
        if not isinstance(event.body, AlertEvent):
            counts = self.fleet_events if isinstance(event.body, FleetEvent) else self.events
            counts[event.transition or POLICY_REASON] += 1
        elif event.body.status == "open":
            self.alerts[event.body.alert] += 1

    def _next(self, until: datetime) -> list[Text]:
        """Firings that came late, then the oldest event with its own; or else ended bursts."""
        with self._lock:
            fired = [it for it in self._fired if not self._bursts.absorbs(it.event_id, it.firing)]
            waiting = {entry.event_id for entry in self._entries}
            due: list[_Entry | _Fired] = [
                each for each in fired if each.seen_at <= until and each.event_id not in waiting
            ]
            first = min(self._entries, key=lambda entry: entry.seen_at, default=None)
            if first and first.seen_at <= until:
                self._entries.remove(first)
                due += [first, *(each for each in fired if each.event_id == first.event_id)]
            self._fired = [each for each in fired if each not in due]
            return [line for each in due for line in each.lines] or self._bursts.sum_up(until)

    def _show(self, due: list[Text]) -> None:
        for line in due:
            if self._console.is_terminal and line.overflow != lines.WHOLE:
                self._console.print(line, no_wrap=True, overflow="ellipsis")
            else:
                self._console.print(line, soft_wrap=True)


def _seen_at(event: Event) -> datetime:
    """The global hub's events have the time of what they tell, which it learns of later."""
    return datetime.now(UTC) if isinstance(event.body, FleetEvent | AlertEvent) else event.time


def is_news(event: Event) -> bool:
    """A cluster that comes or goes makes dozens of routine events, which would bury the rest."""
    body = event.body
    if event.reason in _TOLD_BY_ANOTHER_LINE:
        return False
    if isinstance(body, AlertEvent):
        return body.alert in _STORMS  # the others repeat a line that is there
    if isinstance(body, ClusterEvent) and event.reason == ClusterReason.PROVISION_PROGRESS:
        return not (body.provision and body.provision.stage in _MINOR_STAGES)
    if isinstance(body, ResourceEvent):
        return body.type == "Warning" or bool(body.previous and body.current)
    if not isinstance(body, PolicyEvent):
        return True
    verdicts = (body.transition, body.previous_compliance)
    return body.transition is not None and Compliance.NON_COMPLIANT in verdicts
