"""Empties the outbox in the background, so that a receiver's outage holds up no watch."""

import threading
import time
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from fleetwire_exporter import metrics
from fleetwire_exporter.publish.http.lanes import Lanes
from fleetwire_exporter.publish.http.outbox import MAX_DEAD_LETTERS, Outbox
from fleetwire_exporter.publish.http.receiver import Answer, Receiver
from fleetwire_exporter.settings import ReceiverSettings
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.threads import in_background

log = get_logger(__name__)

_IDLE_SECONDS = 0.5
"""How soon a replay is noticed, which another process asks for."""
_RETRYING_SECONDS = 0.05
_SECONDS_BETWEEN_WARNINGS = 60


class Standing(NamedTuple):
    unsent: int
    is_moving: bool
    problem: str | None
    stalled_seconds: float
    """How long tries have failed with no event getting through."""


class _Parcel(NamedTuple):
    place: int
    subject: str
    event: bytes


class Courier:
    """One thread keeps the books, and each of the others makes one request at a time."""

    def __init__(self, hub: str, to: ReceiverSettings, outbox: Outbox, receiver: Receiver) -> None:
        self._hub, self._to, self._outbox, self._receiver = hub, to, outbox, receiver
        self._lanes = Lanes(to.concurrency)
        self._books = threading.Lock()
        self._last_place = 0
        self._stalled_at: float | None = None
        self._warned_at: dict[int | None, float] = {}
        self._owes_all_clear = False
        self._parcels: SimpleQueue[_Parcel | None] = SimpleQueue()
        self._news: SimpleQueue[tuple[_Parcel, Answer] | None] = SimpleQueue()
        self._done = threading.Event()
        self._running = ExitStack()
        self._error: Exception | None = None

    def start(self) -> None:
        self.collect()
        self._running.enter_context(in_background({"courier": self._run}, self._done, 5))
        for _ in range(self._to.concurrency):
            # Never waited for: an event whose answer we miss is sent again by the next start.
            threading.Thread(target=self._post, name="post", daemon=True).start()
            self._running.callback(self._parcels.put, None)

    def close(self) -> None:
        self._done.set()
        self._news.put(None)
        self._running.close()

    def collect(self) -> None:
        """Call it after adding to the outbox."""
        with self._books:
            self._read_outbox()
        self._news.put(None)

    def raise_if_broken(self) -> None:
        if self._error is not None:
            raise self._error

    def standing(self) -> Standing:
        with self._books:
            lanes, now, problem = self._lanes, time.monotonic(), None
            if lanes.failing:
                subject, cause = next(reversed(lanes.failing.items()))
                whose = subject + (" and others" if len(lanes.failing) > 1 else "")
                problem = f"{self._to.origin} does not take the events of {whose}: {cause}"
            stalled = 0 if self._stalled_at is None else now - self._stalled_at
            return Standing(lanes.size, lanes.is_moving(now), problem, stalled)

    def _run(self) -> None:
        try:
            while not self._done.is_set():
                answers = self._answers()
                with self._books:
                    self._record(answers)
                    self._read_outbox()
                    if not self._done.is_set():
                        for place, subject in self._lanes.due(time.monotonic()):
                            self._parcels.put(_Parcel(place, subject, self._outbox.event(place)))
        except Exception as error:
            self._error = error

    def _post(self) -> None:
        try:
            while parcel := self._parcels.get():
                self._news.put((parcel, self._receiver.post(parcel.event)))
        except Exception as error:
            self._error = error

    def _answers(self) -> list[tuple[_Parcel, Answer]]:
        news = []
        with suppress(Empty):
            seconds = _RETRYING_SECONDS if self._lanes.failing else _IDLE_SECONDS
            news.append(self._news.get(timeout=seconds))
            while True:
                news.append(self._news.get_nowait())
        return [each for each in news if each]

    def _read_outbox(self) -> None:
        for place, subject in self._outbox.after(self._last_place):
            self._lanes.add(place, subject)
            self._last_place = place

    def _record(self, answers: list[tuple[_Parcel, Answer]]) -> None:
        """On disk before a lane's next event leaves: a crash repeats only a lane's last one."""
        taken = [parcel.place for parcel, answer in answers if answer.is_taken]
        refused = {parcel.place: answer.cause for parcel, answer in answers if answer.is_refused}
        if (settled := [*taken, *refused]) and (dropped := self._outbox.settle(settled, refused)):
            metrics.DELIVERIES.labels(self._hub, "dropped").inc(dropped)
            log.error("the oldest dead letters are dropped", count=dropped, kept=MAX_DEAD_LETTERS)
        for parcel, answer in answers:
            if answer.is_taken or answer.is_refused:
                self._note_settled(parcel.subject, answer)
            else:
                self._note_failure(parcel.subject, answer)

    def _note_settled(self, subject: str, answer: Answer) -> None:
        self._lanes.settled(subject)
        self._stalled_at = time.monotonic() if self._lanes.failing else None
        metrics.DELIVERIES.labels(self._hub, "taken" if answer.is_taken else "refused").inc()
        if answer.is_refused:
            log.warning(
                "the receiver refuses an event; `fleetwire dead-letters list --ledger` has it",
                subject=subject,
                cause=answer.cause,
            )
        if self._owes_all_clear and not self._lanes.failing:
            self._owes_all_clear = False
            log.info("the receiver is back", to=self._to.origin)

    def _note_failure(self, subject: str, answer: Answer) -> None:
        now = time.monotonic()
        self._lanes.failed(subject, answer.cause, now, hold_all=answer.retry_after)
        self._stalled_at = self._stalled_at or now
        metrics.RETRIES.labels(self._hub, "receiver").inc()
        warned_at = self._warned_at.get(answer.status)
        if warned_at is None or now - warned_at >= _SECONDS_BETWEEN_WARNINGS:
            self._warned_at[answer.status], self._owes_all_clear = now, True
            log.warning(
                "waiting for the receiver; nothing is lost",
                to=self._to.origin,
                subject=subject,
                cause=answer.cause,
                unsent=self._lanes.size,
            )
