"""The public events. Fields are snake_case in Python and camelCase on the wire."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from msgspec import Meta, Struct
from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from fleetwire_schemas.vocabulary import POLICY_REASON, Compliance

GLOBAL_HUB_PREFIX = "io.open-cluster-management.operator.multiclusterglobalhubs."


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise ValueError("the time is out of range") from None


def _is_none(value: object) -> bool:
    return value is None


Time = Annotated[AwareDatetime, AfterValidator(_in_utc)]


class _Model(BaseModel):
    # Unknown fields are kept, so a consumer passes on what a newer exporter added.
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="allow",
        frozen=True,
    )


class ObjectReference(_Model):
    """The object that changed. The uid tells it from a later one of the same name."""

    api_version: str
    kind: str
    namespace: str | None = None
    name: str
    uid: str


class EventBody(_Model):
    """What every event says."""

    event_type: ClassVar[str]

    leaf_hub_name: str = ""
    cluster_name: str | None = None
    reason: str
    message: str = ""
    created_at: Time
    object: ObjectReference | None = None


class _KubernetesStyleEvent(EventBody):
    event_namespace: str = ""
    event_name: str = ""
    reporting_controller: str = ""
    reporting_instance: str = ""
    type: str = "Normal"


class Provision(_Model):
    """Where an install stands. Attempts count from 0, as Hive's do."""

    attempt: int = 0
    started_at: Time | None = None
    duration_seconds: int | None = None
    failure_reason: str | None = None
    stage: str | None = Field(default=None, exclude_if=_is_none)
    install_log: str | None = Field(default=None, exclude_if=_is_none)
    """The redacted end of a failed attempt's log."""
    percent: int | None = Field(default=None, exclude_if=_is_none)
    """How far an agent install has come."""


class ClusterEvent(_KubernetesStyleEvent):
    """A step in a cluster's life. Fleetwire's own reasons are those of `ClusterReason`."""

    event_type = GLOBAL_HUB_PREFIX + "event.managedcluster"

    cluster_name: str
    cluster_id: str | None = None
    labels: dict[str, str] | None = None
    cloud: str | None = None
    region: str | None = None
    version: str | None = None
    provision: Provision | None = Field(default=None, exclude_if=_is_none)
    id_claim: str | None = Field(default=None, exclude_if=_is_none)
    """What the cluster gives as its id, if `cluster_id` had to be made from it."""
    cluster_labels: dict[str, str] | None = None
    previous_labels: dict[str, str] | None = Field(default=None, exclude_if=_is_none)


class PolicyEvent(EventBody):
    """News of one policy on one cluster. `transition` is set when the verdict changed."""

    event_type = GLOBAL_HUB_PREFIX + "event.localreplicatedpolicy.update"

    reason: str = POLICY_REASON
    cluster_id: str | None = None
    policy_id: str | None = None
    policy_name: str | None = None
    policy_namespace: str | None = None
    compliance: Compliance
    previous_compliance: Compliance | None = None
    transition: str | None = Field(default=None, exclude_if=_is_none)
    template: str | None = None
    severity: str | None = None
    remediation_action: str | None = None
    standards: list[str] = Field(default_factory=list)
    categories: list[str] = Field(default_factory=list)
    controls: list[str] = Field(default_factory=list)
    cluster_labels: dict[str, str] | None = None
    id_claim: str | None = Field(default=None, exclude_if=_is_none)
    """What the cluster gives as its id, if `cluster_id` had to be made from it."""


MAX_NAME_CHARS = 128

_Name = Annotated[str, Meta(max_length=MAX_NAME_CHARS)]
_Stamp = TypeVar("_Stamp", datetime, str)


class _Closed(Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True, gc=False):
    pass


class PolicyReference(_Closed):
    """`ObjectReference`, for a `PolicyBody`."""

    api_version: str
    kind: str
    namespace: str | None
    name: str
    uid: str


class PolicyBody(_Closed, Generic[_Stamp], kw_only=True):
    """`PolicyEvent`, field for field: these come in floods, and the model is far slower.

    It gives the same JSON. It reads only the usual, with short names and its time left as text.
    """

    event_type: ClassVar[str] = PolicyEvent.event_type

    leaf_hub_name: str
    cluster_name: _Name | None
    reason: _Name
    message: str
    created_at: _Stamp
    object: PolicyReference | None
    cluster_id: str | None
    policy_id: str | None
    policy_name: _Name | None
    policy_namespace: _Name | None
    compliance: Compliance
    previous_compliance: Compliance | None
    transition: _Name | None = None
    template: str | None
    severity: str | None
    remediation_action: str | None
    standards: tuple[str, ...]
    categories: tuple[str, ...]
    controls: tuple[str, ...]
    cluster_labels: dict[str, str] | None
    id_claim: str | None = None


class UpgradeEvent(_KubernetesStyleEvent):
    """A step of a ClusterGroupUpgrade."""

    event_type = GLOBAL_HUB_PREFIX + "event.clustergroupupgrade"

    cgu_name: str
    event_annotations: dict[str, str] | None = None
    completed_clusters: list[str] = Field(default_factory=list)
    timed_out_clusters: list[str] = Field(default_factory=list)
    cluster_labels: dict[str, str] | None = None


class ResourceEvent(EventBody):
    """A change in the watched fields of any other kind."""

    event_type = "io.fleetwire.event.resource"

    api_version: str
    kind: str
    namespace: str | None = None
    name: str
    previous: dict[str, Any] | None = None
    current: dict[str, Any] | None = None
    type: str = "Normal"
    labels: dict[str, str] | None = None
    cluster_labels: dict[str, str] | None = None


BODY_OF_TYPE: dict[str, type[EventBody]] = {
    body.event_type: body for body in (ClusterEvent, PolicyEvent, UpgradeEvent, ResourceEvent)
}


@dataclass(frozen=True, slots=True)
class Event:
    """A CloudEvent from a hub. `hub` and `id` together identify one occurrence."""

    id: str
    hub: str
    subject: str | None
    time: datetime
    """When the exporter saw it; `body.created_at` is when it happened."""
    body: EventBody

    @property
    def type(self) -> str:
        return self.body.event_type

    @property
    def reason(self) -> str:
        return self.body.reason

    @property
    def cluster(self) -> str | None:
        return self.body.cluster_name

    @property
    def transition(self) -> str | None:
        """The change in one word: a policy's new verdict, or else the reason."""
        return self.body.transition if isinstance(self.body, PolicyEvent) else self.body.reason
