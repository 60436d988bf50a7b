"""What the global hub asks of a hub, and what the hub's agent answers.

Both are stored, so a field may be added with a default but never renamed or reused.
"""

import re
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta, Struct

from fleetwire_schemas.cloudevent import (
    Headers,
    Malformed,
    Message,
    binary_headers,
    format_time,
    open_envelope,
)
from fleetwire_schemas.state import ResourceState

TASK_TYPE = "io.fleetwire.task"
TASK_KIND = "Task"
TASK_API_VERSION = "fleetwire.io/v1"
TASK_RESOURCE = "Task.fleetwire.io"

MAX_TASK_BYTES = 900_000
DEFAULT_LIFETIME = timedelta(hours=1)
DEFAULT_RETRIES = 3
MAX_RETRIES = 10
KEPT_AFTER_EXPIRY = timedelta(days=30)

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_ID = r"[A-Za-z0-9][-\w.]{0,99}"
_PATTERNS = {
    "id": _ID,
    "cancels": _ID,
    "kind": r"[A-Za-z][-A-Za-z0-9]{0,62}",
    "group": r"([a-z0-9][-a-z0-9.]{0,252})?",
    "version": _LABEL,
    "namespace": _LABEL,
    "name": r"(?!\.\.?\Z)[^/%\x00-\x20]{1,253}",
    "uid": r"[-\w]{1,64}",
    "cluster": r"[a-z0-9][-a-z0-9.]{0,252}",
    "origin": r".{1,200}",
}

Time = Annotated[datetime, Meta(tz=True)]


class Action(StrEnum):
    APPLY = "apply"
    DELETE = "delete"
    PATCH = "patch"
    RESYNC = "resync"
    DIAGNOSE = "diagnose"
    RETRY_PROVISION = "retry-provision"
    CLEAN_UP = "clean-up"
    CANCEL = "cancel"


class Status(StrEnum):
    RUNNING = "running"
    APPLIED = "applied"
    CHECKED = "checked"
    """A dry run that would have been applied."""
    REFUSED = "refused"
    FAILED = "failed"
    CANCELLED = "cancelled"


PASSING_FAILURES = (
    "NotFound",
    "UnknownKind",
    "Forbidden",
    "Terminating",
    "Conflict",
    "HubUnavailable",
)
"""An apply or delete that failed for one of these is tried again: a namespace, a CRD or a right
can come later."""


def _check_words(record: Struct, *names: str) -> None:
    for name in names:
        text = getattr(record, name)
        if text is not None and not (
            text.isprintable() and re.fullmatch(_PATTERNS[name], text, re.A)
        ):
            raise ValueError(f"{text[:80]!r} is not a valid {name}")


class _Record(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    pass


# A field that an agent does not know may be a guard, so it refuses the task.
class Target(_Record, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The agent looks up a group or version that is None. The core group is the empty one."""

    kind: str
    group: str | None = None
    version: str | None = None
    namespace: str | None = None
    name: str
    uid: str | None = None

    def __post_init__(self) -> None:
        _check_words(self, *self.__struct_fields__)

    @property
    def resource(self) -> str:
        return f"{self.kind}.{self.group}" if self.group else self.kind

    @property
    def api_version(self) -> str:
        return "/".join(filter(None, (self.group, self.version)))

    def __str__(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}"


class Task(_Record, frozen=True, kw_only=True, forbid_unknown_fields=True):
    id: str
    action: Action
    created_at: Time
    expires_at: Time | None = None
    target: Target | None = None
    body: dict[str, Any] | None = None
    """The manifest to apply, or a JSON merge patch."""
    requires: Target | None = None
    """An object that must still be on the hub."""
    dry_run: bool = False
    force_conflicts: bool = False
    max_retries: Annotated[int, Meta(ge=1, le=MAX_RETRIES)] = DEFAULT_RETRIES
    cluster: str | None = None
    origin: str | None = None
    """Who asked: a ruleset's name."""
    cancels: str | None = None
    """The id of the task to withdraw."""

    def __post_init__(self) -> None:
        _check_words(self, "id", "cluster", "origin", "cancels")
        if (self.cancels is None) == (self.action is Action.CANCEL):
            raise ValueError("cancel needs a task's id, and no other task takes one")
        if self.target is None and self.action not in (Action.RESYNC, Action.CANCEL):
            raise ValueError(f"{self.action} needs an object")
        if not self.body and self.action in (Action.APPLY, Action.PATCH):
            raise ValueError(f"{self.action} needs something to write")
        if self.is_desired and self.target and self.target.group is None:
            raise ValueError(f"{self.action} needs the object's apiVersion")
        if self.expires_at is None and not (self.is_desired or self.cancels):
            raise ValueError("a one-off task needs an expiry")

    @property
    def is_desired(self) -> bool:
        """It says how an object should be, until a later one for that object replaces it."""
        return self.action in (Action.APPLY, Action.DELETE) and not self.dry_run

    @property
    def key(self) -> str:
        """Of its record in the tasks topic, and of its result in the ledger."""
        if self.target is None or not self.is_desired:
            return one_off_key(self.id)
        name = f"{self.target.resource.lower()}:{self.target.name}"
        return f"{TASK_RESOURCE}/{self.target.namespace or ''}/{name}"

    @property
    def cluster_name(self) -> str | None:
        """The sender's word, or else the name of an object that is named after its cluster."""
        named = self.target and self.target.kind.lower() in ("clusterdeployment", "managedcluster")
        return self.cluster or (self.target.name if self.target and named else None)

    def withdraws(self, task_id: str) -> bool:
        """The id of a call stands for the numbered tasks of its objects too."""
        call, _, number = task_id.rpartition(".")
        return self.cancels == task_id or (self.cancels == call and number.isdecimal())

    def __repr__(self) -> str:
        return f"Task({self.id}, {self.action}, {self.target})"  # the body may be a Secret


def one_off_key(task_id: str) -> str:
    return f"{TASK_RESOURCE}//{task_id}"


def is_one_off_key(key: str) -> bool:
    return re.fullmatch(re.escape(one_off_key("")) + _PATTERNS["id"], key, re.A) is not None


def encode_task(hub: str, task: Task) -> Message:
    value = msgspec.json.encode(task)
    _check_size(value)
    attributes = {
        "specversion": "1.0",
        "id": task.id,
        "source": "/fleetwire/tasks",
        "type": TASK_TYPE,
        "subject": hub,
        "time": format_time(task.created_at),
    }
    return Message(task.key.encode(), value, binary_headers(attributes))


def decode_task(headers: Headers, value: bytes) -> Task:
    _check_size(value)
    envelope = open_envelope(headers, value)
    if envelope.attributes["type"] != TASK_TYPE:
        raise Malformed(f"its type is not {TASK_TYPE}")
    try:
        return msgspec.json.decode(envelope.data or b"", type=Task)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise Malformed(f"not a task that this release knows: {error}") from None


def _check_size(value: bytes) -> None:
    if len(value) > MAX_TASK_BYTES:
        raise Malformed(f"the task has {len(value):,} bytes; the limit is {MAX_TASK_BYTES:,}")


class Notes(_Record, frozen=True, kw_only=True):
    """What the agent keeps with a result, for its own use."""

    topic: str = ""
    """The id of the tasks topic that the offsets are in."""
    offset: int = -1
    replay_offset: int = -1
    earlier: tuple[str, ...] = ()
    """The ids of the last tasks for the same object."""
    epoch: str = ""
    events: int = 0
    forget_at: Time | None = None
    intent: dict[str, Any] | None = None
    """What a running task needs to go on after a crash."""
    has_worked: bool = False
    """An earlier try succeeded."""

    @property
    def last_offset(self) -> int:
        return max(self.offset, self.replay_offset)


class Result(_Record, frozen=True, kw_only=True):
    id: str
    action: Action | None = None
    """None for a record that could not be read."""
    status: Status
    reason: str
    message: str
    since: Time
    target: Target | None = None
    cluster: str | None = None
    origin: str | None = None
    dry_run: bool = False
    created_at: Time | None = None
    expires_at: Time | None = None
    output: str | None = None
    replays: int = 0
    notes: Notes = Notes()

    @property
    def succeeded(self) -> bool:
        return self.status in (Status.APPLIED, Status.CHECKED)

    @property
    def has_worked(self) -> bool:
        return self.succeeded or self.notes.has_worked

    @property
    def waits(self) -> bool:
        """Whether the agent will try again by itself."""
        desired = self.action in (Action.APPLY, Action.DELETE) and not self.dry_run
        may_pass = self.status is Status.FAILED and self.reason in PASSING_FAILURES
        return self.status is Status.RUNNING or (desired and may_pass)

    @property
    def summary(self) -> str:
        return f"{self.message} (replayed, and not run again)" if self.replays else self.message

    def public(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(msgspec.structs.replace(self, notes=Notes()))
        fields.pop("notes", None)
        return fields

    def to_state(self) -> ResourceState:
        return ResourceState(
            uid=self.id,
            api_version=TASK_API_VERSION,
            cluster=self.cluster,
            status=self.status.value,
            healthy=None if self.status in (Status.RUNNING, Status.CANCELLED) else self.succeeded,
            message=self.summary,
            since=self.since,
            fields=self.public(),
            signs={"notes": msgspec.json.encode(self.notes).decode()},
        )

    @classmethod
    def from_state(cls, state: object) -> Self:
        if not isinstance(state, ResourceState):
            raise Malformed("not the result of a task")
        try:
            notes = msgspec.json.decode(state.signs.get("notes", "{}"))
            return msgspec.convert(state.fields | {"notes": notes}, cls)
        except msgspec.DecodeError as error:
            raise Malformed(f"not the result of a task: {error}") from None
