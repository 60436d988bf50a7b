"""Which kinds an exporter watches: the built-in ones, plugins, and a user's definitions."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from fleetwire_exporter.kinds import KINDS
from fleetwire_exporter.kinds.base import AnyKind
from fleetwire_exporter.kinds.clusters.agent_cluster_install import AgentClusterInstall
from fleetwire_exporter.kinds.clusters.cluster_api import ClusterApiCluster
from fleetwire_exporter.kinds.clusters.cluster_instance import ClusterInstance
from fleetwire_exporter.kinds.clusters.cluster_provision import ClusterProvision
from fleetwire_exporter.kinds.clusters.curator import ClusterCurator
from fleetwire_exporter.kinds.clusters.hosted_cluster import HostedCluster
from fleetwire_exporter.kinds.definitions.reader import read_definitions
from fleetwire_exporter.kinds.resources.cluster_info import ManagedClusterInfo
from fleetwire_exporter.kinds.resources.kubernetes_event import KubernetesEvent
from fleetwire_exporter.kinds.resources.manifest_work import ManifestWork
from fleetwire_exporter.kinds.resources.payloads import is_secret
from fleetwire_exporter.kinds.resources.placement_decision import PlacementDecision
from fleetwire_exporter.kinds.resources.resource import ResourceKind
from fleetwire_exporter.kinds.resources.upgrade import ClusterGroupUpgrade
from fleetwire_runtime.errors import Failure, UsageError
from fleetwire_runtime.text import did_you_mean

ENTRY_POINT_GROUP = "fleetwire.kinds"

_SHIPPED = Path(__file__).with_name("definitions") / "shipped"


@cache
def built_in_kinds() -> tuple[AnyKind, ...]:
    installs = (HostedCluster, ClusterApiCluster, ClusterProvision)
    zero_touch = (ClusterInstance, AgentClusterInstall)
    upgrades = (ClusterGroupUpgrade, ClusterCurator, ManagedClusterInfo)
    return (
        *KINDS,
        *(each() for each in (*installs, *zero_touch, *upgrades, PlacementDecision, ManifestWork)),
        *read_definitions(_SHIPPED, check=False),
    )


def load_kinds(watch: Iterable[Path] = ()) -> tuple[AnyKind, ...]:
    """A plugin or a definition takes the place of a built-in kind of its name and group."""
    kinds = {kind.resource.lower(): kind for kind in built_in_kinds()}
    places: dict[str, str] = {}
    defined = [(each.place, each) for path in watch for each in read_definitions(path)]
    for place, kind in [*_plugins(), *defined]:
        resource = kind.resource.lower()
        if places.setdefault(resource, place) != place:
            raise Failure(f"{place}: {kind.resource} is defined at {places[resource]} already")
        if replaced := kinds.get(resource):
            if (replaced.is_cluster_part and not replaced.is_companion) or not replaced.optional:
                raise Failure(f"{place}: {replaced.resource} is built in, and cannot be redefined")
            kind.name, kind.page_objects = replaced.name, replaced.page_objects
        kind.expected = True
        kinds[resource] = kind
    return tuple(kinds.values())


def with_kubernetes_events(kinds: Sequence[AnyKind]) -> tuple[AnyKind, ...]:
    events = KubernetesEvent(kinds)
    if any(kind.resource.lower() == events.resource.lower() for kind in kinds):
        raise UsageError("--kubernetes-events and a definition of Event rule each other out")
    return (*kinds, events)


def kinds_named(flag: str, names: Sequence[str], kinds: Sequence[AnyKind]) -> tuple[AnyKind, ...]:
    """All of them, if none is named."""
    named = []
    for name in names:
        found = [kind for kind in kinds if name.lower() == kind.resource.lower()]
        found = found or [kind for kind in kinds if name.lower() in kind.spellings]
        if not found:
            hint = did_you_mean(name, [kind.name for kind in kinds])
            raise UsageError(f"{flag}: {name!r} is not a kind that we watch.{hint}")
        if len(found) > 1:
            choices = " or ".join(kind.resource for kind in found)
            raise UsageError(f"{flag}: {name!r} is in more than one group: say {choices}")
        named += found
    return tuple(kind for kind in kinds if kind in named or not names)


def _plugins() -> Iterator[tuple[str, ResourceKind]]:
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        place = f"the plugin {entry.name} ({entry.value})"
        try:
            kind = entry.load()()
            if not isinstance(kind, ResourceKind):
                raise TypeError("it is not a subclass of fleetwire.kinds.ResourceKind")
            asked_for = (kind.name, *kind.path.split("/"))
        except Exception as error:
            raise Failure(f"{place} cannot be loaded: {error}") from None
        if any(map(is_secret, asked_for)):
            raise Failure(f"{place}: Secrets are never exported")
        yield place, kind
