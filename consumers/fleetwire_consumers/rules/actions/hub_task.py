"""Tasks for a hub's agent, so that a rule needs no credentials for the hub."""

import threading
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, Self

from msgspec.structs import replace
from pydantic import BeforeValidator, Field, PlainSerializer, StringConstraints, model_validator

from fleetwire_consumers.rules.actions.base import (
    Action,
    ActionArguments,
    Environment,
    Firing,
    Outcome,
    Rejected,
    RetryLater,
)
from fleetwire_consumers.rules.actions.fields import AnyCase, Name, word
from fleetwire_consumers.rules.actions.redaction import MASK
from fleetwire_consumers.toolkit.tasks.embedded_secrets import secrets_in
from fleetwire_consumers.toolkit.tasks.manifests import as_json, read_manifests, target_of
from fleetwire_consumers.toolkit.tasks.sending import Order, TaskSender
from fleetwire_runtime.durations import parse_duration
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.text import one_line
from fleetwire_schemas import tasks
from fleetwire_schemas.topics import TASKS_PREFIX, Topics, is_hub_name

_OF_MANIFESTS = (tasks.Action.APPLY, tasks.Action.DELETE)
_DELETING = (tasks.Action.DELETE, tasks.Action.CLEAN_UP, tasks.Action.RETRY_PROVISION)
_WITH_CHANGES = (tasks.Action.PATCH, tasks.Action.RETRY_PROVISION)


def _masked(value: Any) -> Any:
    """A patch does not say that it is for a Secret, so all `data` is masked."""
    if isinstance(value, str):
        return MASK if any(secrets_in([value])) else value
    if isinstance(value, Mapping):
        return {k: MASK if k in ("data", "stringData") else _masked(v) for k, v in value.items()}
    return [_masked(each) for each in value] if isinstance(value, list) else value


Content = Annotated[dict[Any, Any], PlainSerializer(_masked)]


class HubTaskArguments(ActionArguments):
    task: Annotated[tasks.Action, AnyCase]
    hub: Name | None = None
    manifests: list[Content] = Field(default_factory=list)
    object: dict[str, Any] | None = None
    patch: Content | None = None
    requires: dict[str, Any] | None = None
    dry_run: bool = False
    force_conflicts: bool = False
    max_retries: int = Field(default=tasks.DEFAULT_RETRIES, ge=1, le=tasks.MAX_RETRIES)
    expires: Annotated[timedelta, BeforeValidator(lambda it: parse_duration(str(it)))] | None = None
    new_hub: bool = False
    allow_secrets: bool = False
    tasks_prefix: Annotated[str, StringConstraints(pattern=r"^[\w.-]{0,186}$")] = TASKS_PREFIX

    @model_validator(mode="after")
    def _fits_the_task(self) -> Self:
        if self.task is tasks.Action.CANCEL:
            raise ValueError("a rule cannot cancel a task: use fleetwire task cancel")
        if bool(self.manifests) != (self.task in _OF_MANIFESTS):
            raise ValueError("apply and delete need manifests, and no other task takes them")
        if self.object and self.task in (*_OF_MANIFESTS, tasks.Action.RESYNC):
            raise ValueError(f"{self.task} takes no object")
        if self.patch and self.task not in _WITH_CHANGES:
            raise ValueError(f"{self.task} takes no patch")
        if not self.patch and self.task is tasks.Action.PATCH:
            raise ValueError("patch needs a patch")
        return self


class HubTask(Action[HubTaskArguments]):
    Arguments = HubTaskArguments
    changes_objects = True

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self._senders: dict[str, TaskSender] = {}
        self._lock = threading.Lock()

    def check(self, arguments: Mapping[str, Any]) -> None:
        if not self.environment.kafka:
            raise Rejected("needs --kafka")

    @classmethod
    def destroys(cls, arguments: Mapping[str, Any]) -> bool:
        return word(arguments["task"]) in _DELETING and arguments.get("dry_run") is not True

    def run(self, arguments: HubTaskArguments, firing: Firing) -> Outcome:
        event = next(iter(firing.events.values()), {})
        hub = arguments.hub or _hub_of(event)
        if not (isinstance(hub, str) and is_hub_name(hub)):
            raise Rejected(
                "the event names no hub, so give `hub`" if not hub else f"{hub!r} is no hub"
            )
        successor = firing.successors.get(hub, hub)
        source = str(_hub_of(event))
        own = firing.successors.get(source, source)
        # The event is of an earlier hub in that place. A restore gives each object another uid.
        inherited = successor == own and (source != own or "former_hubs" in event.get("meta", {}))
        if arguments.task in _DELETING and (inherited or successor != hub):
            raise Rejected(
                f"{successor} has replaced the hub; a task that deletes is not passed on"
            )
        try:
            made = _tasks(arguments, firing, event.get("body"))
            if inherited:
                made = [_without_uid(task, _uid_of(event)) for task in made]
            sender = self._sender(arguments.tasks_prefix)
            if successor != own and not arguments.new_hub:
                sender.check_known([successor])
            sender.send([successor], made, firing.time_limit / 2)
        except Unavailable as fault:
            self.close()  # the producer may be beyond use
            raise RetryLater(str(fault)) from None
        except (Failure, ValueError) as error:
            raise Rejected(str(error)) from None
        return Outcome(made=f"task {firing.idempotency_key} on {successor}")

    def close(self) -> None:
        with self._lock:
            self._senders.clear()

    def _sender(self, prefix: str) -> TaskSender:
        assert self.environment.kafka is not None
        with self._lock:
            if prefix not in self._senders or self._senders[prefix].connection.outdated():
                self._senders[prefix] = TaskSender(
                    self.environment.kafka, Topics(tasks_prefix=prefix)
                )
            return self._senders[prefix]


def _hub_of(event: Mapping[str, Any]) -> object:
    """The source comes first: it is checked against the topic, and a body can claim any hub."""
    match event:
        case {"meta": {"headers": {"ce_source": hub}}} | {"body": {"leafHubName": hub}}:
            return hub
    return None


def _uid_of(event: Mapping[str, Any]) -> object:
    match event:
        case {"body": {"object": {"uid": uid}}}:
            return uid
    return None


def _without_uid(task: tasks.Task, uid: object) -> tasks.Task:
    def without(target: tasks.Target | None) -> tasks.Target | None:
        return replace(target, uid=None) if target and target.uid == uid else target

    return replace(task, target=without(task.target), requires=without(task.requires))


def _tasks(arguments: HubTaskArguments, firing: Firing, body: object) -> list[tasks.Task]:
    facts = body if isinstance(body, Mapping) else {}
    cluster = facts.get("clusterName")
    order = Order(
        id=firing.idempotency_key,
        action=arguments.task,
        created_at=firing.released_at or firing.fired_at,
        lifetime=arguments.expires,
        allow_secrets=arguments.allow_secrets,
        requires=target_of(arguments.requires) if arguments.requires else None,
        dry_run=arguments.dry_run,
        force_conflicts=arguments.force_conflicts,
        max_retries=arguments.max_retries,
        cluster=cluster if isinstance(cluster, str) and is_hub_name(cluster) else None,
        origin=one_line(firing.ruleset)[:200] or None,
    )
    if arguments.task in _OF_MANIFESTS:
        return order.tasks(read_manifests([("manifests", arguments.manifests)]))
    if arguments.task is tasks.Action.RESYNC:
        return [order.task()]
    reference = arguments.object or facts.get("object")
    if not isinstance(reference, dict):
        raise Rejected("the event names no object, so give `object`")
    return [order.task(target_of(reference), as_json(arguments.patch))]
