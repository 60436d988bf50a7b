"""Runs actions in threads of their own, so that a slow one never holds the reader up."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from fleetwire_consumers.rules.actions import (
    Action,
    ActionArguments,
    ActionError,
    Environment,
    Firing,
    Outcome,
    Rejected,
    RetryLater,
)
from fleetwire_consumers.rules.actions.base import Result
from fleetwire_consumers.rules.engine.match import hosts_of
from fleetwire_consumers.rules.engine.successors import NO_SUCCESSORS, Successors
from fleetwire_consumers.rules.queue.job import ActionJob
from fleetwire_consumers.rules.rulebook.model import Rulebook
from fleetwire_consumers.rules.rulebook.steps import ActionStep
from fleetwire_consumers.rules.templating.variables import Events
from fleetwire_consumers.rules.templating.vaulted import revealed

OVERRUN_SECONDS = 10.0
"""How long past its time limit an action has to end by itself, before it is abandoned."""


def is_crowded(free: int, slots: int) -> bool:
    """Whether only the last fifth is free, which is kept for endpoints that have no call yet."""
    return free <= round(slots / 5)


@dataclass(slots=True, eq=False)
class RunningCall:
    jobs: list[tuple[int, str]]
    """Id and idempotency key: a database that lost its last commits gives an id out again."""
    abandon_at: float
    results: list[Result] | None = None


class Workers:
    """A call stays here until its results are committed, so a rollback does not lose them."""

    def __init__(self, environment: Environment) -> None:
        self.calls: list[RunningCall] = []
        self.environment = environment
        self._actions: dict[str, Action[Any]] = {}
        self._ended = threading.Event()

    def check(self, rulebook: Rulebook) -> None:
        for step in rulebook.steps:
            try:
                if step.outside:
                    self._action(step).check(revealed(step.arguments))
            except ActionError as error:
                raise step.written.error(f"{step.action}: {error}", at_key=True) from None

    def start(
        self, jobs: Sequence[ActionJob], rulebook: Rulebook, successors: Successors = NO_SUCCESSORS
    ) -> None:
        step = jobs[0].step
        assert step is not None
        action = self._action(step)
        limit = step.controls.timeout or action.default_timeout
        named = [(job.id, job.idempotency_key) for job in jobs]
        call = RunningCall(named, time.monotonic() + limit + OVERRUN_SECONDS)

        def work() -> None:
            try:
                results = _attempt(action, step, jobs, rulebook, limit, successors)
            except BaseException as error:  # a user's own action can raise anything
                fault = f"the action has a fault: {type(error).__name__}: {error}"
                results = [error if isinstance(error, ActionError) else Rejected(fault)] * len(jobs)
            call.results = call.results or results
            self._ended.set()

        self.calls.append(call)
        threading.Thread(target=work, name=step.action, daemon=True).start()

    def wait(self, seconds: float) -> None:
        self._ended.wait(seconds)

    def wake(self) -> None:
        """Ends a `wait`, from any thread."""
        self._ended.set()

    def ended(self) -> list[RunningCall]:
        self._ended.clear()
        for call in self.calls:
            if call.results is None and time.monotonic() > call.abandon_at:
                call.results = [RetryLater("it did not end at its time limit")] * len(call.jobs)
        return [call for call in self.calls if call.results is not None]

    def close(self) -> None:
        for action in self._actions.values():
            action.close()

    def _action(self, step: ActionStep) -> Action[Any]:
        if step.action not in self._actions and step.outside:
            self._actions[step.action] = step.outside(self.environment)
        return self._actions[step.action]


def _attempt(
    action: Action[Any],
    step: ActionStep,
    jobs: Sequence[ActionJob],
    rulebook: Rulebook,
    limit: float,
    successors: Successors,
) -> list[Result]:
    results: dict[ActionJob, Result] = {}
    calls = {}
    for job in jobs:
        events = job.bound()
        firing = Firing(
            ruleset=job.ruleset,
            rule=job.rule,
            events=step.narrowed(events),
            hosts=hosts_of(events, rulebook.rulesets[job.ruleset].hosts),
            idempotency_key=job.idempotency_key,
            attempt=job.attempts,
            time_limit=limit,
            fired_at=datetime.fromtimestamp(job.fired_at, UTC),
            released_at=datetime.fromtimestamp(job.released_at, UTC) if job.released_at else None,
            successors=successors.by_hub,
            aliases=_aliases(step, events, rulebook, successors) if action.takes_aliases else (),
        )
        try:
            arguments = step.prepared(events, rulebook.variables)
            if isinstance(arguments, ActionArguments):  # a user's action may have any model
                arguments.note_variables(rulebook.redact)
            calls[job] = arguments, firing
        except Rejected as error:
            results[job] = error
    if calls:
        results.update(zip(calls, action.run_batch(list(calls.values())), strict=True))
    if not all(isinstance(result, Outcome | ActionError) for result in results.values()):
        raise Rejected("the action has a fault: it must return an Outcome")
    return [results[job] for job in jobs]


def _aliases(
    step: ActionStep, events: Events, rulebook: Rulebook, successors: Successors
) -> list[Any]:
    forms = {name: successors.under_aliases(event) for name, event in events.items()}
    found = []
    for hub in sorted({hub for by_hub in forms.values() for hub in by_hub}):
        under_it = {name: forms[name].get(hub, event) for name, event in events.items()}
        with suppress(Rejected):  # such as a lookup by hub, from which the old one has gone
            found.append(step.prepared(under_it, rulebook.variables))
    return found
