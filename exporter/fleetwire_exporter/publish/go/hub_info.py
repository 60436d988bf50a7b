"""What an OpenShift hub says about itself. Any of it may be missing or forbidden."""

from typing import Any

from fleetwire_exporter.kube.client import HubClient, HubError
from fleetwire_schemas.go.wire import HubInfo
from fleetwire_schemas.ids import as_uuid

_CONFIG = "/apis/config.openshift.io/v1"
_ROUTE = "/apis/route.openshift.io/v1/namespaces/{}/routes/{}"
_HUBS = "/apis/operator.open-cluster-management.io/v1/multiclusterhubs"


def hub_id(client: HubClient) -> str:
    found = _field(client, f"{_CONFIG}/clusterversions/version", "spec", "clusterID")
    return as_uuid(found or client.identity())


def hub_info(client: HubClient) -> HubInfo:
    return HubInfo(
        # A Go agent's service account may read the Route, but not the Console.
        console_url=_field(client, f"{_CONFIG}/consoles/cluster", "status", "consoleURL")
        or _url(client, "openshift-console", "console"),
        grafana_url=_url(client, "open-cluster-management-observability", "grafana"),
        mch_version=_field(client, _HUBS, "items", 0, "status", "currentVersion"),
        cluster_id=hub_id(client),
    )


def _url(client: HubClient, namespace: str, route: str) -> str:
    host = _field(client, _ROUTE.format(namespace, route), "spec", "host")
    return host and f"https://{host}"


def _field(client: HubClient, path: str, *steps: str | int) -> str:
    try:
        found: Any = client.json("GET", path, timeout=5)
        for step in steps:
            found = found[step]
    except HubError as error:
        if error.status not in (403, 404):
            raise
        return ""
    except (LookupError, TypeError):
        return ""
    return found if isinstance(found, str) else ""
