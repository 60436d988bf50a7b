"""Shows the stream, each event with the rules that it fired."""

import threading
from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from fleetwire.display import event_line
from fleetwire_runtime.text import one_line
from fleetwire_schemas.events import Event, PolicyEvent, ResourceEvent
from fleetwire_schemas.vocabulary import POLICY_REASON, Compliance, ResourceReason

# Events and firings come from different consumers. Lines wait this long to be put in order.
_HOLD = timedelta(seconds=0.4)
_PAUSE_SECONDS = 0.1


class _Line(NamedTuple):
    seen_at: datetime
    event_id: str
    text: Text


class Narrator:
    """Every method may be called from any thread."""

    def __init__(self, console: Console) -> None:
        self.events: Counter[str] = Counter()
        """By reason or policy transition."""
        self.firings: Counter[str] = Counter()
        """By ruleset."""
        self._console = console
        self._lock = threading.Lock()
        self._events: list[_Line] = []
        self._firings: list[_Line] = []

    def event(self, event: Event) -> None:
        with self._lock:
            self.events[event.transition or POLICY_REASON] += 1
            if is_news(event):
                self._events.append(_Line(event.time, event.id, event_line(event)))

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
                self._firings.append(_Line(event.time, event.id, text))

    def run(self, stop: threading.Event) -> None:
        """One event at a time, so that a burst scrolls by and does not jump."""
        while not stop.wait(_PAUSE_SECONDS):
            self._show(self._next(datetime.now(UTC) - _HOLD))
        while lines := self._next(datetime.now(UTC)):
            self._show(lines)

    def _next(self, until: datetime) -> list[_Line]:
        """Firings that came late, then the oldest event with its own."""
        with self._lock:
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
            return due

    def _show(self, lines: list[_Line]) -> None:
        for line in lines:
            if self._console.is_terminal:
                self._console.print(line.text, no_wrap=True, overflow="ellipsis")
            else:
                self._console.print(line.text, soft_wrap=True)


def is_news(event: Event) -> bool:
    """A cluster that comes or goes makes dozens of routine events, which would bury the rest."""
    body = event.body
    if event.reason == ResourceReason.CGU_CLUSTER_SUCCESS:  # the cluster's `Upgraded` tells of it
        return False
    if isinstance(body, ResourceEvent):
        return body.type == "Warning" or bool(body.previous and body.current)
    if not isinstance(body, PolicyEvent):
        return True
    verdicts = (body.transition, body.previous_compliance)
    return body.transition is not None and Compliance.NON_COMPLIANT in verdicts
