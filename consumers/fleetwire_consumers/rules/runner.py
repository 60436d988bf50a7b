"""The rule runner: it stands by until it is the active one, and then runs the rulebook."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.active import ActiveRunner
from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.plan import Planner
from fleetwire_consumers.rules.queue.workers import Workers
from fleetwire_consumers.rules.settings import RunnerSettings
from fleetwire_consumers.rules.sources.generated import GeneratedFeed
from fleetwire_consumers.rules.state import RunnerState
from fleetwire_consumers.rules.store import tables
from fleetwire_consumers.rules.store.lease import NotActive, RunnerLease
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.startup import PATIENCE_SECONDS, retry_until_up

log = get_logger(__name__)

_STANDBY_SECONDS = 0.5


def _print(text: str) -> None:
    print(text, flush=True)


def _while_active(active: ActiveRunner, lease: RunnerLease) -> list[str]:
    return active.problems() or ([] if lease.is_ours else ["the runner has not renewed its lease"])


def _on_standby(lease: RunnerLease) -> list[str]:
    return [] if lease.is_renewed_by_another else ["the active runner has not renewed its lease"]


class Runner:
    """Making one loads the rulebook, and raises `Failure` if it cannot run.

    `on_firing` is told of each firing once it is committed. `write` gets what `debug` and
    `print_event` print. Both are called from the thread that calls `run`.
    """

    def __init__(
        self,
        settings: RunnerSettings,
        on_firing: Callable[[Match], None] = lambda _: None,
        write: Callable[[str], None] = _print,
    ) -> None:
        self._settings = settings
        self._on_firing = on_firing
        self._write = write
        given = settings.kafka.bootstrap or settings.kafka.config_file
        environment = replace(
            settings.environment,
            rulebook_folder=settings.rulebook.absolute().parent,
            kafka=settings.environment.kafka or (settings.kafka if given else None),
        )
        self._workers = Workers(environment)
        self._planner = Planner(settings, self._workers)
        self.rulebook = self._planner.plan.rulebook
        self._problems: Callable[[], list[str]] = lambda: ["starting"]

    def problems(self) -> list[str]:
        """Empty once every later event is sure to be read, by this runner or by the active one."""
        return self._problems()

    def run(self, stop: threading.Event) -> None:
        settings = self._settings
        with ExitStack() as stack:
            location = settings.database
            if settings.dry_run:
                location = stack.enter_context(TemporaryDirectory(prefix="fleetwire-")) + "/dry.db"
            database = stack.enter_context(closing(Database(location)))
            stack.callback(self._workers.close)
            retry_until_up(lambda: tables.migrate(database), stop, once=settings.once)
            lease = RunnerLease(database, settings.runner_name)
            state = RunnerState(
                settings, database, lease, self._workers, self._on_firing, self._write
            )
            generated = [GeneratedFeed(*each) for each in self._planner.plan.generated]
            has_run = False
            while self._stand_by(lease, stop):
                active = ActiveRunner(settings, self._planner, state, self._workers, generated)
                self._problems = partial(_while_active, active, lease)
                metrics.ACTIVE.labels(lease.name).set(1)
                try:
                    active.run(stop, patient=has_run)
                    return
                except NotActive:
                    log.warning("this runner lost its place as the active one", runner=lease.name)
                    has_run = True
                finally:
                    self._problems = ["no runner is known to be active"].copy
                    lease.release()

    def _stand_by(self, lease: RunnerLease, stop: threading.Event) -> bool:
        """Whether this runner became the active one before it was stopped."""
        metrics.ACTIVE.labels(lease.name).set(0)
        give_up_at = time.monotonic() + PATIENCE_SECONDS
        said = None
        while not stop.is_set():
            try:
                if lease.acquire():
                    return True
                cause = f"another runner called {lease.name!r} is active in this database"
                self._problems = partial(_on_standby, lease)
            except Unavailable as fault:
                cause = str(fault)
                self._problems = [cause].copy
            if self._settings.once and time.monotonic() > give_up_at:
                raise Failure(f"{cause}; stop it, or give a different rulebook its own --name")
            if cause != said:
                log.info("standing by", cause=cause)
                said = cause
            stop.wait(_STANDBY_SECONDS)
            self._planner.reload()
        return False
