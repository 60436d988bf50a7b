"""Shows the stream, each event with the rules that it fired."""

import threading
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from fleetwire.demo.bursts import Bursts
from fleetwire.display import event_line
from fleetwire_runtime.text import one_line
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


class _Line(NamedTuple):
    seen_at: datetime
    event_id: str
    text: Text


class Narrator:
    """Every method may be called from any thread."""

    def __init__(self, console: Console) -> None:
        self.events: Counter[str] = Counter()
        """The hubs' own, by reason or policy transition."""
        self.fleet_events: Counter[str] = Counter()
        self.firings: Counter[str] = Counter()
        """By ruleset."""
        self._console = console
        self._lock = threading.Lock()
        self._events: list[_Line] = []
        self._firings: list[_Line] = []
        self._bursts = Bursts()

    def event(self, event: Event) -> None:
        with self._lock:
            counts = self.fleet_events if isinstance(event.body, FleetEvent) else self.events
            counts[event.transition or POLICY_REASON] += 1
            if is_news(event):
                self._bursts.add(event)
                if not self._bursts.hides(event.id):
                    seen = replace(event, time=_seen_at(event))
                    self._events.append(_Line(seen.time, event.id, event_line(seen)))

    def firing(self, ruleset: str, rule: str, actions: list[str], event: Event | None) -> None:
        """With no `event` it is only counted."""
        with self._lock:
            self.firings[ruleset] += 1
            if event and is_news(event):
                text = Text.assemble(
                    (f"{'':8}  {'  rule':10}  ", "magenta"),
                    (f"{one_line(event.cluster or '-'):18}  ", "dim"),
                    (one_line(f"{ruleset}: {rule} -> {', '.join(actions)}"), "magenta"),
                )
                self._firings.append(_Line(_seen_at(event), event.id, text))

    def run(self, stop: threading.Event) -> None:
        """One event at a time, so that a burst scrolls by and does not jump."""
        while not stop.wait(_PAUSE_SECONDS):
            self._show(self._next(datetime.now(UTC) - _HOLD))
        while lines := self._next(datetime.now(UTC) + _BEYOND_THE_END):
            self._show(lines)

    def _next(self, until: datetime) -> list[Text]:
        """Firings that came late, then the oldest event with its own; or else ended bursts."""
        with self._lock:
            self._firings = [it for it in self._firings if not self._bursts.hides(it.event_id)]
            waiting = {line.event_id for line in self._events}
            due = [
                line
                for line in self._firings
                if line.seen_at <= until and line.event_id not in waiting
            ]
            first = min(self._events, key=lambda line: line.seen_at, default=None)
            if first and first.seen_at <= until:
                self._events.remove(first)
                due += [first, *(line for line in self._firings if line.event_id == first.event_id)]
            self._firings = [line for line in self._firings if line not in due]
            return [line.text for line in due] or self._bursts.sum_up(until)

    def _show(self, lines: list[Text]) -> None:
        for line in lines:
            if self._console.is_terminal:
                self._console.print(line, no_wrap=True, overflow="ellipsis")
            else:
                self._console.print(line, soft_wrap=True)


def _seen_at(event: Event) -> datetime:
    """A fleet event has the time of what it tells, which the global hub learns of later."""
    return datetime.now(UTC) if isinstance(event.body, FleetEvent) else event.time


def is_news(event: Event) -> bool:
    """A cluster that comes or goes makes dozens of routine events, which would bury the rest."""
    body = event.body
    if event.reason in _TOLD_BY_ANOTHER_LINE:
        return False
    if isinstance(body, ClusterEvent) and event.reason == ClusterReason.PROVISION_PROGRESS:
        return not (body.provision and body.provision.stage in _MINOR_STAGES)
    if isinstance(body, ResourceEvent):
        return body.type == "Warning" or bool(body.previous and body.current)
    if not isinstance(body, PolicyEvent):
        return True
    verdicts = (body.transition, body.previous_compliance)
    return body.transition is not None and Compliance.NON_COMPLIANT in verdicts
