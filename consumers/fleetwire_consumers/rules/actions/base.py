"""What the rule runner and an action know of each other."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, PrivateAttr

from fleetwire_consumers.rules.actions.redaction import (
    CallRedactor,
    VariableRedactor,
    secret_values,
)
from fleetwire_runtime.kafka import KafkaSettings

_NO_VARIABLES = VariableRedactor({})


class ActionError(Exception):
    """The message is logged and stored, so it must hold no secret."""


class RetryLater(ActionError):
    """The fault may pass. `after` is how many seconds the target asked us to wait."""

    def __init__(self, message: str, after: float | None = None) -> None:
        super().__init__(message)
        self.after = after


class Rejected(ActionError):
    """The same call would fail again, so the action goes to the failed list."""


class Failed(Rejected):
    """A playbook or job ran and failed. Only a rule with `retry` or `retries` runs it again."""


@dataclass(frozen=True, kw_only=True)
class Environment:
    """What the runner was started with."""

    inventory: Path | None = None
    inventory_variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What an inventory script needs in its environment."""
    rulebook_folder: Path = Path()
    controller_url: str | None = None
    controller_token: str | None = field(default=None, repr=False)
    controller_username: str | None = None
    controller_password: str | None = field(default=None, repr=False)
    controller_ssl_verify: bool | str = True
    """Yes or no, as a boolean or a word; or the path of a CA file."""
    kafka: KafkaSettings | None = None

    def find(self, path: Path) -> Path:
        """A file that a rule names: beside the rulebook, or else from the working directory."""
        beside = self.rulebook_folder / path
        return (beside if os.path.exists(beside) else path).absolute()  # noqa: PTH110 never raises


@dataclass(frozen=True, kw_only=True)
class Firing:
    """One match of a rule, as one of its actions sees it."""

    ruleset: str
    rule: str
    events: Mapping[str, Mapping[str, Any]]
    """By binding, after `var_root`. A rule with one condition binds `m`."""
    hosts: Sequence[str] = ()
    """The event's `meta.hosts`, or else the ruleset's `hosts`."""
    idempotency_key: str
    """The same on every attempt, and different for each action of each match."""
    attempt: int = 1
    """Counts every start, also one that a crash cut short and one from `actions retry`."""
    time_limit: float = 60.0
    """Seconds for this attempt. The action must keep to it, since a thread cannot be stopped."""
    fired_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    """When the rule matched: the same on every attempt."""
    released_at: datetime | None = None
    """If it was held, or waited behind one that was: when that ended."""
    successors: Mapping[str, str] = field(default_factory=dict)
    """By each hub that was replaced, the one that has its place today."""
    aliases: Sequence[Any] = ()
    """With `Action.takes_aliases`: the arguments, as each other hub of that place would give."""


@dataclass(frozen=True)
class Repeat:
    """Run this action again with the same arguments and firing, also after a restart.

    It replaces any repeat under the same key. A repeated run never overlaps or follows the action
    that replaces or cancels it. If it fails the next is still due, and if its outcome names
    another key it moves there.
    """

    key: str
    every: float
    """Seconds."""
    times: int | None = None
    """None: until it is cancelled or replaced."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What the runner does, in the transaction that marks the action as done."""

    set_facts: Sequence[Mapping[str, Any]] = ()
    post_events: Sequence[Mapping[str, Any]] = ()
    repeat: Repeat | None = None
    cancel: Sequence[str] = ()
    """The keys of repeats to stop."""
    made: str | None = None
    """The job, ticket or task that it made or changed, for the history."""


Result = Outcome | ActionError


class ActionArguments(BaseModel):
    """Secrets are `SecretStr`, so a dump of the model is safe to show."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, coerce_numbers_to_str=True
    )
    _variables: VariableRedactor = PrivateAttr(default_factory=lambda: _NO_VARIABLES)

    def note_variables(self, variables: VariableRedactor) -> None:
        self._variables = variables

    def redactor(self, *also_secret: str) -> CallRedactor:
        """For what a target says back. It knows these arguments, and the rulebook's variables."""
        return CallRedactor([*secret_values(self), *also_secret], self._variables)


A = TypeVar("A", bound=ActionArguments)


class Action(ABC, Generic[A]):
    """One instance serves a whole runner, from many threads. Making it must contact nothing."""

    Arguments: type[A]
    """Without the runner's own, such as `retries`, `lock` and `approval`."""
    batch_size: ClassVar[int] = 1
    """Above 1, the runner hands up to this many waiting calls to `run_batch`."""
    default_timeout: ClassVar[float] = 60.0
    """The time limit in seconds, where the rule gives no `timeout`."""
    only_appends: ClassVar[bool] = False
    """It can undo nothing, so no later action overtakes its retry."""
    runs_a_job: ClassVar[bool] = False
    """Under `sequential`, a ruleset runs one such action at a time, wherever each goes."""
    changes_objects: ClassVar[bool] = False
    """If it is held, it is skipped once its event's object has been replaced."""
    takes_aliases: ClassVar[bool] = False
    """It ends what an earlier call began, which a replaced hub's name may be part of."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment

    def check(self, arguments: Mapping[str, Any]) -> None:
        """Raise `Rejected` at load if this could never run here. Jinja is not yet rendered."""

    @classmethod
    def endpoints_of(cls, arguments: Mapping[str, Any], environment: Environment) -> Sequence[str]:
        """Where a call goes: URLs, of which scheme, host and port count, or any other names.

        The arguments are rendered, but not validated. With none, all calls go to one place.
        """
        urls = arguments.get("url")
        return [url for url in (urls if isinstance(urls, list) else [urls]) if isinstance(url, str)]

    @classmethod
    def destroys(cls, arguments: Mapping[str, Any]) -> bool:
        """Such a call has a blast radius by default. The arguments are as for `endpoints_of`."""
        return False

    @classmethod
    def ends(cls, arguments: Mapping[str, Any]) -> bool:
        """Such a call closes what an earlier one opened, and is never skipped."""
        return False

    @abstractmethod
    def run(self, arguments: A, firing: Firing) -> Outcome:
        """Do it, or raise an `ActionError`."""

    def run_batch(self, calls: Sequence[tuple[A, Firing]]) -> list[Result]:
        """One result for each call, in order."""
        results: list[Result] = []
        for arguments, firing in calls:
            try:
                results.append(self.run(arguments, firing))
            except ActionError as error:
                results.append(error)
        return results

    def close(self) -> None:
        """The runner is stopping: release connections, and end what still runs."""
