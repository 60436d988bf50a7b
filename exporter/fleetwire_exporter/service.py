"""The exporter as a service: waits its turn, publishes, starts over when it must, and drains."""

import gc
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from fleetwire_exporter import metrics
from fleetwire_exporter.clock import BrokerClock
from fleetwire_exporter.kube.client import HubClient
from fleetwire_exporter.kube.lease import Lease, LeaseLost
from fleetwire_exporter.publish.registry import sink_for
from fleetwire_exporter.publish.restore_flags import RestoreFlag
from fleetwire_exporter.publish.sink import Fenced, StartOver
from fleetwire_exporter.session import Session
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.startup import retry_until_up
from fleetwire_runtime.watchdog import Watch, watching

__all__ = ["ExportSettings", "Exporter"]

log = get_logger(__name__)

Result = TypeVar("Result")


class _Stopped(Exception):
    """The time to drain is over."""


class Exporter:
    def __init__(self, settings: ExportSettings) -> None:
        self._sink_type = sink_for(settings)
        self._settings = replace(settings, kinds=self._sink_type.kinds_for(settings.kinds))
        self._instance = f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
        self._flag = RestoreFlag(settings)
        self._lease: Lease | None = None
        self._session: Session | None = None
        self._watch: Watch | None = None
        self._loop_thread: threading.Thread | None = None
        self._standing_by = False
        self._fault = "starting"
        self._has_run = False
        self._stop = threading.Event()
        self._stop_seen_at: float | None = None

    def problems(self) -> list[str]:
        """Empty once the first sync is committed and every watch is healthy, or standing by."""
        if self._lease is not None and self._lease.problem:
            return [self._lease.problem]
        if session := self._session:
            return session.problems()
        return [] if self._standing_by else [self._fault]

    def update_gauges(self) -> None:
        metrics.PUBLISHING.labels(self._settings.hub).set(self._session is not None)
        if session := self._session:
            session.update_gauges()

    def run(self, stop: threading.Event) -> None:
        self._stop = stop
        self._sink_type.check_settings(self._settings)
        client = HubClient(self._settings.kubeconfig, self._settings.context)
        self._loop_thread = threading.current_thread()
        servers_answer = partial(self._servers_answer, client)
        with watching("the exporter", servers_answer) as self._watch, suppress(_Stopped):
            if self._settings.leader_elect:
                self._campaign(client)
            else:
                self._publish(client)

    def _servers_answer(self, client: HubClient) -> bool:
        """Raises if one does not."""
        client.identity()
        self._sink_type.ping(self._settings)
        return True

    def _beat(self) -> None:
        # The thread of the tasks checks for cancellation too, and must not vouch for the loop.
        if self._watch is not None and threading.current_thread() is self._loop_thread:
            self._watch.beat()

    def _retry_until_up(self, connect: Callable[[], Result]) -> Result:
        try:
            return retry_until_up(connect, self._stop, once=self._settings.once or self._has_run)
        except Unavailable:
            self._raise_if_cancelled()  # being stopped while it waits is no failure
            raise

    def _campaign(self, client: HubClient) -> None:
        settings = self._settings
        self._retry_until_up(client.identity)
        self._lease = lease = Lease(
            client,
            settings.lease_namespace or client.namespace,
            settings.topics.lease(settings.hub),
            self._instance,
            settings.lease_duration.total_seconds(),
        )
        while not self._stop.is_set():
            log.info("standing by until the lease is ours", hub=settings.hub)
            self._standing_by = True
            if not lease.acquire(self._stop, once=settings.once, beat=self._beat):
                return
            self._standing_by = False
            log.info("the lease is ours", hub=settings.hub)
            try:
                with lease.kept():
                    self._publish(client)
                return
            except LeaseLost:
                if settings.once:
                    raise Failure("the lease was lost before the hub was caught up") from None
                log.warning("the lease is lost; publishing has stopped", hub=settings.hub)

    def _publish(self, client: HubClient) -> None:
        backoff = Backoff(longest=5.0)
        while not self._stop.is_set():
            try:
                self._run_session(client)
                return
            except Fenced:
                if self._lease is not None:
                    self._lease.check()  # by our successor: we stand by, and do not exit
                raise
            except (StartOver, Unavailable) as fault:
                if self._settings.once or not self._has_run:
                    raise Failure(str(fault)) from None
                if str(fault) != self._fault:
                    log.warning("starting over from the ledger", cause=str(fault))
                self._fault = str(fault)
                self._stop.wait(backoff.next())

    def _run_session(self, client: HubClient) -> None:
        with ExitStack() as ending:
            session = self._retry_until_up(partial(self._begin_session, client, ending))
            self._session, self._has_run, self._fault = session, True, "starting"
            log.info("exporting", hub=self._settings.hub, api=client.address)
            try:
                if self._settings.once:
                    session.list_once(self._stop)
                else:
                    session.follow(self._stop)
            except _Stopped:
                _report_undelivered(*session.undelivered)
            finally:
                self._session = None

    def _begin_session(self, client: HubClient, ending: ExitStack) -> Session:
        ending.close()  # an earlier try's producer
        if self._has_run:
            gc.collect()  # and its ledger, or two would be in memory at once
        self._raise_if_cancelled()
        hub_uid = client.identity()
        clock = BrokerClock()
        sink = self._sink_type(self._settings, client, clock, self._raise_if_cancelled)
        ending.callback(sink.close)
        return Session(self._settings, client, hub_uid, sink, self._instance, clock, self._flag)

    def _raise_if_cancelled(self) -> None:
        self._beat()
        if self._lease is not None:
            self._lease.check()
        if self._stop.is_set():
            self._stop_seen_at = self._stop_seen_at or time.monotonic()
            grace = self._settings.drain_timeout.total_seconds() if self._session else 0
            if time.monotonic() - self._stop_seen_at >= grace:
                raise _Stopped


def _report_undelivered(events: int, changes: int) -> None:
    if events or changes:
        raise Failure(
            f"stopped with {events} events undelivered and {changes} more changes waiting. "
            "The ledger records none of them as sent, so the next start publishes them"
        )
