"""The rights on the hub that tasks take: what `doctor` checks, and the chart grants."""

from collections.abc import Iterator, Set
from typing import NamedTuple

from fleetwire_exporter.allowances import TaskVerb
from fleetwire_exporter.kinds import CLUSTER_DEPLOYMENT, MANAGED_CLUSTER
from fleetwire_exporter.tasks.actions.clusters import HOLDERS
from fleetwire_schemas.tasks import Target

ON_THE_KIND = {
    TaskVerb.APPLY: ("get", "create", "patch"),
    TaskVerb.PATCH: ("get", "patch"),
    TaskVerb.DELETE_OWN: ("get", "delete"),
    TaskVerb.DELETE_ANY: ("get", "delete"),
    TaskVerb.DIAGNOSE: ("get",),
    TaskVerb.RETRY_PROVISION: ("get", "create", "delete"),
    TaskVerb.CLEAN_UP: ("get", "delete"),
}
ONLY_ON_DEPLOYMENTS = frozenset({TaskVerb.DIAGNOSE, TaskVerb.RETRY_PROVISION, TaskVerb.CLEAN_UP})


class Need(NamedTuple):
    """A right that some tasks on a kind take."""

    kind: str
    tasks: tuple[TaskVerb, ...]
    group: str
    resource: str
    verbs: tuple[str, ...]
    needed: str = ""
    """When, if not always."""
    cluster_wide: bool = False


_HIVE, _OCM, _WORK = (
    CLUSTER_DEPLOYMENT.group,
    MANAGED_CLUSTER.group,
    "work.open-cluster-management.io",
)
_DEPLOYMENT, _CLUSTER = CLUSTER_DEPLOYMENT.resource, MANAGED_CLUSTER.resource
_RETRY, _WRITES = (TaskVerb.RETRY_PROVISION,), (TaskVerb.APPLY, TaskVerb.PATCH)
_JOIN = (_OCM, "managedclustersets/join", ("create",))
_OWNED = {"machinepools": _HIVE, "syncsets": _HIVE, "secrets": "", "configmaps": ""}
_OPENSHIFT = "on OpenShift, to change an object's owners"

FURTHER = (
    Need(_DEPLOYMENT, (TaskVerb.DIAGNOSE,), _HIVE, "clusterprovisions", ("list",), "to show logs"),
    *(
        Need(
            _DEPLOYMENT,
            _RETRY,
            group,
            name,
            ("get", "list", "patch") if group else ("get", "patch"),
        )
        for name, group in _OWNED.items()
    ),
    *(
        Need(_DEPLOYMENT, _RETRY, group, name, ("delete",), _OPENSHIFT)
        for name, group in _OWNED.items()
    ),
    Need(_DEPLOYMENT, _RETRY, _HIVE, "clusterdeployments/finalizers", ("update",), _OPENSHIFT),
    Need(_DEPLOYMENT, (TaskVerb.APPLY, *_RETRY), *_JOIN, cluster_wide=True),
    Need(_CLUSTER, _WRITES, *_JOIN, "to create one, or change its set", cluster_wide=True),
    Need(
        _CLUSTER,
        _WRITES,
        "register.open-cluster-management.io",
        "managedclusters/accept",
        ("update",),
        "to turn hubAcceptsClient on",
        cluster_wide=True,
    ),
    Need(
        f"ManagedClusterSetBinding.{_OCM}",
        (TaskVerb.APPLY,),
        _OCM,
        "managedclustersets/bind",
        ("create",),
        cluster_wide=True,
    ),
    Need(
        f"ManifestWork.{_WORK}", _WRITES, _WORK, "manifestworks", ("execute-as",), "for an executor"
    ),
    *(
        Need(
            "Namespace",
            (TaskVerb.DELETE_OWN, TaskVerb.DELETE_ANY),
            each.group,
            each.plural,
            ("list",),
            "to see that a namespace holds no cluster",
            cluster_wide=True,
        )
        for each in HOLDERS
    ),
)
"""Beside those on the kind itself. Most are what admission webhooks check."""


def rights_for(kind: Target, plural: str, allowed: Set[TaskVerb]) -> Iterator[Need]:
    if kind.resource != _DEPLOYMENT:
        allowed = allowed - ONLY_ON_DEPLOYMENTS
    tasks = tuple(each for each in ON_THE_KIND if each in allowed)
    verbs = tuple(dict.fromkeys(verb for each in tasks for verb in ON_THE_KIND[each]))
    yield Need(kind.resource, tasks, kind.group or "", plural, verbs)
    for each in FURTHER:
        if each.kind == kind.resource and (named := allowed & {*each.tasks}):
            yield each._replace(tasks=tuple(sorted(named)))
