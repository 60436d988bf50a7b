"""Brings the events of listeners and plugins to the engine, and tells them of each commit."""

import math
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import sqlalchemy as sa

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.engine.memory import Item
from fleetwire_consumers.rules.plan import PushRoute
from fleetwire_consumers.rules.rulebook.sources.filters import FilterFailed
from fleetwire_consumers.rules.rulebook.sources.http import ListenerKeys
from fleetwire_consumers.rules.rulebook.sources.meta import event_time
from fleetwire_consumers.rules.sources.inbox import Delivery, Inbox, NotStored
from fleetwire_consumers.rules.sources.plugin_process import PluginProcess
from fleetwire_consumers.rules.sources.watermarks import RECOVERY_SECONDS
from fleetwire_consumers.rules.state import RunnerState
from fleetwire_consumers.rules.store import memory


class _Running(Protocol):
    @property
    def problem(self) -> str | None: ...
    @property
    def ended(self) -> bool: ...
    def close(self) -> None: ...


@dataclass
class _OpenSource:
    route: PushRoute
    inbox: Inbox
    running: _Running

    def close(self) -> None:
        self.inbox.close()
        self.running.close()


class _Taken(NamedTuple):
    route: PushRoute
    delivery: Delivery


class PushedFeed:
    def __init__(self, state: RunnerState, wake: Callable[[], None]) -> None:
        self._state = state
        self._wake = wake
        self._sources: list[_OpenSource] = []
        self._recovered_at = 0.0

    def __bool__(self) -> bool:
        return bool(self._sources)

    @property
    def problems(self) -> list[str]:
        return [problem for each in self._sources if (problem := each.running.problem)]

    @property
    def ended(self) -> bool:
        return any(each.running.ended for each in self._sources)

    @property
    def busy(self) -> bool:
        return any(each.inbox.waiting_since < math.inf for each in self._sources)

    def have_had_their_turn(self, end: float) -> bool:
        """`end` is when a source ended, by the monotonic clock."""
        running = (each.running for each in self._sources)
        return all(it.has_had_its_turn(end) for it in running if isinstance(it, PluginProcess))

    def follow(self, routes: Sequence[PushRoute]) -> None:
        """A source whose arguments an edit has left alone goes on undisturbed."""
        before, self._sources, new = self._sources, [], []
        for route in routes:
            if same := next((it for it in before if it.route.settings == route.settings), None):
                before.remove(same)
                same.route = route
                self._sources.append(same)
            else:
                new.append(route)
        for gone in before:
            gone.close()
        for route in new:
            self._sources.append(self._open(route))
            self.await_senders()

    def close(self) -> None:
        self.follow([])

    def await_senders(self) -> None:
        """After a time in which they were turned away, what they hold may settle a deadline."""
        state = self._state
        if self._sources and (state.engine.memory.first_due() or state.backlog.held.first_due()):
            self._recovered_at = time.monotonic() + RECOVERY_SECONDS

    def read_up_to(self, ruleset: str | None) -> float:
        """A time before which all that was sent to the ruleset, or to any, has been taken."""
        its = [each for each in self._sources if ruleset in (None, each.route.ruleset)]
        listens = any(isinstance(each.route.settings, ListenerKeys) for each in its)
        if listens and time.monotonic() < self._recovered_at:
            return 0.0
        return min((each.inbox.waiting_since for each in its), default=math.inf)

    def poll(self) -> None:
        taken = [_Taken(each.route, it) for each in self._sources for it in each.inbox.take()]
        if not taken:
            return
        taken.sort(key=lambda each: each.delivery.arrived)
        refusals: Sequence[Exception | None] = [NotStored("the database failed")] * len(taken)
        try:
            # Unlike Kafka, the sender keeps no copy to read again after a loss of power.
            with self._state.transaction(flushed=True) as connection:
                self._state.read_silences(connection)
                outcomes = [self._accept(connection, *each) for each in taken]
            refusals = outcomes
        finally:
            for (_, delivery), refusal in zip(taken, refusals, strict=True):
                if refusal:
                    delivery.stored.set_exception(refusal)
                else:
                    delivery.stored.set_result(None)

    def _open(self, route: PushRoute) -> _OpenSource:
        inbox = Inbox(self._wake)
        if isinstance(route.settings, ListenerKeys):
            from fleetwire_consumers.rules.sources.listener import Listener  # slow to import

            return _OpenSource(route, inbox, Listener(route.source.name, route.settings, inbox))
        return _OpenSource(route, inbox, PluginProcess(route.settings, inbox))

    def _accept(
        self, connection: sa.Connection, route: PushRoute, delivery: Delivery
    ) -> Exception | None:
        """All of its events, or none."""
        state, engine, now = self._state, self._state.engine, delivery.arrived
        if engine.shutdown:
            return NotStored("a rule has shut the runner down")
        try:
            events = [
                (data, event_time(sent, now))
                for sent in delivery.events
                for data in route.source.events(sent, now, str(uuid.uuid4()))
            ]
        except FilterFailed as error:
            return error
        if delivery.id:
            digest = memory.digest(state.name, engine.matchers[route.ruleset].key, delivery.id)
            if memory.seen_among(connection, [digest]):
                metrics.REDELIVERED.inc()
                return None
            memory.note_seen(connection, [digest], now)
        for sent in delivery.events:
            state.backlog.notice(sent, from_a_hub=True)  # no sender may declare a storm
        identity = delivery.id or str(uuid.uuid4())
        for part, (data, happened) in enumerate(events):
            name = f"{identity}#{part}" if part else identity
            engine.accept(route.ruleset, Item(data, name, now, happened))
        return None
