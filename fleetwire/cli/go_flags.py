"""The flags of `export --dialect globalhub`. Most are a Go agent's own."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fleetwire_runtime.errors import UsageError

if TYPE_CHECKING:
    from fleetwire_exporter.settings import ExportSettings, GoSettings


class Name(StrEnum):
    NATIVE = "native"
    GLOBALHUB = "globalhub"


class Deployment(StrEnum):
    DEFAULT = "default"
    LOCAL = "local"
    STANDALONE = "standalone"


class SendMode(StrEnum):
    BATCH = "batch"
    SINGLE = "single"


def _option(help: str, metavar: str | None = None) -> Any:
    panel = "In a Go agent's place"
    return typer.Option(metavar=metavar, help=help, case_sensitive=False, rich_help_panel=panel)


Dialect = Annotated[Name, _option("globalhub writes what a Go manager reads.")]
TransportFile = Annotated[Path | None, _option("A kafka.yaml, in place of the Secret.", "FILE")]
TransportSecret = Annotated[str | None, _option("Else transport-config.", "NAME")]
PodNamespace = Annotated[str | None, _option("Of that Secret and the Lease. Else ours.", "NAME")]
StatusTopic = Annotated[str | None, _option("Else kafka.yaml's, or gh-status.HUB.", "TOPIC")]
SpecTopic = Annotated[str | None, _option("Else kafka.yaml's, or gh-spec.", "TOPIC")]
DeployMode = Annotated[Deployment | None, _option("standalone reads no spec topic.")]
EventSendMode = Annotated[SendMode | None, _option("Events in arrays (the default), or alone.")]


def settings(name: Name, natives: dict[str, object], **flags: Any) -> "GoSettings | None":
    """`natives` has the values of the flags that only our own sink has."""
    from fleetwire_exporter.settings import GoSettings

    if name is Name.NATIVE:
        if given := [flag for flag, value in flags.items() if value]:
            raise UsageError(f"--{given[0].replace('_', '-')} needs --dialect globalhub")
        return None
    if given := [flag for flag, value in natives.items() if value]:
        raise UsageError(f"{given[0]} has no meaning to a Go manager: drop it, or --dialect")
    return GoSettings(
        ledger=flags["ledger"],
        transport_file=flags["transport_config"],
        secret=flags["transport_config_secret"] or GoSettings.secret,
        namespace=flags["pod_namespace"],
        status_topic=flags["status_topic"],
        spec_topic=flags["spec_topic"],
        standalone=flags["deploy_mode"] is Deployment.STANDALONE,
        single_events=flags["event_send_mode"] is SendMode.SINGLE,
    )


def hub_name(go: "GoSettings | None", kubeconfig: Path | None, context: str | None) -> str:
    """For a run with no --hub. A standalone agent is called by its cluster's id."""
    from fleetwire_exporter.kube.client import HubClient
    from fleetwire_exporter.publish.go.hub_info import hub_id

    if go is None or not go.standalone:
        raise UsageError("say what this hub is called: --hub NAME")
    return hub_id(HubClient(kubeconfig, context))


def applied(go: "GoSettings | None", native: "ExportSettings") -> "ExportSettings":
    """Watches only the kinds that a Go manager can be told of."""
    if go is None:
        return native
    others = ("Policy", "ClusterGroupUpgrade")
    kinds = tuple(kind for kind in native.kinds if kind.is_cluster_part or kind.name in others)
    if not kinds:
        raise UsageError("--kind: a Go manager knows only clusters, policies and upgrades")
    lease_namespace = native.lease_namespace or go.namespace
    return replace(native, go=go, kinds=kinds, lease_namespace=lease_namespace)
