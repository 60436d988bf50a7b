"""Just enough of a Kubernetes client to arrange and inspect objects."""

from __future__ import annotations

import ssl
from pathlib import Path
from typing import Any

import httpx
import yaml
from kubernetes.client import Configuration
from kubernetes.config import load_kube_config

from tests.servers.waiting import eventually

Object = dict[str, Any]

OWN_CRDS = Path(__file__).with_name("crds")
UPSTREAM_CRDS = Path(__file__).resolve().parents[3] / "shared/crds"
DEFAULT_CRDS = UPSTREAM_CRDS if UPSTREAM_CRDS.is_dir() else OWN_CRDS

CRD = "CustomResourceDefinition"
HUB_CRDS = {
    "ManagedCluster": "managedclusters.cluster.open-cluster-management.io",
    "ClusterDeployment": "clusterdeployments.hive.openshift.io",
    "Policy": "policies.policy.open-cluster-management.io",
}
DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ApiError(Exception):
    def __init__(self, response: httpx.Response) -> None:
        request = response.request
        super().__init__(f"{request.method} {request.url.path}: {response.text}")
        self.status = response.status_code


class KubeClient:
    """Objects are plain dicts, addressed by kind, name and, where they have one, namespace."""

    def __init__(self, kubeconfig: Path, crds: Path = DEFAULT_CRDS) -> None:
        self.crds = crds
        self.http = _connect(kubeconfig)
        self._resources: dict[str, tuple[str, str]] = {}
        self._namespaces: set[str] = set()

    def close(self) -> None:
        self.http.close()

    def request(self, method: str, path: str, body: object = None, **options: Any) -> Object:
        response = self.http.request(method, path, json=body, **options)
        if response.is_error:
            raise ApiError(response)
        return response.json()

    def create(self, obj: Object) -> Object:
        """Create the object, its namespace if needed, and then its status if it has one."""
        kind, namespace = obj["kind"], obj["metadata"].get("namespace")
        if namespace:
            self._ensure_namespace(namespace)
        fresh = obj | {"metadata": obj["metadata"] | {"resourceVersion": None}}
        created = self.request("POST", self._path(kind, namespace), fresh)
        if obj.get("status"):
            return self.replace_status(kind, created["metadata"]["name"], obj["status"], namespace)
        return created

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object:
        return self.request("GET", self._path(kind, namespace, name))

    def exists(self, kind: str, name: str, namespace: str | None = None) -> bool:
        return self._found(self._path(kind, namespace, name))

    def list(self, kind: str, namespace: str | None = None) -> list[Object]:
        return self.request("GET", self._path(kind, namespace))["items"]

    def patch(self, kind: str, name: str, changes: Object, namespace: str | None = None) -> Object:
        """Merge `changes` into the object: None removes a key, and a list is replaced whole."""
        return self._patch(self._path(kind, namespace, name), "merge", changes)

    def patch_status(
        self, kind: str, name: str, status: Object, namespace: str | None = None
    ) -> Object:
        return self._patch(self._path(kind, namespace, name, "status"), "merge", {"status": status})

    def replace_status(
        self, kind: str, name: str, status: Object, namespace: str | None = None
    ) -> Object:
        replacement = [{"op": "add", "path": "/status", "value": status}]
        return self._patch(self._path(kind, namespace, name, "status"), "json", replacement)

    def delete(self, kind: str, name: str, namespace: str | None = None) -> Object:
        """An object with finalizers stays, marked as being deleted, until they are removed."""
        return self.request("DELETE", self._path(kind, namespace, name))

    def clear(self, *kinds: str) -> None:
        """Remove every object of these kinds (by default the three hub kinds), finalizers too."""
        for kind in kinds or [k for k, crd in HUB_CRDS.items() if self._has_crd(crd)]:
            found = [obj["metadata"] for obj in self.list(kind)]
            for metadata in found:
                if metadata.get("finalizers"):
                    release = {"metadata": {"finalizers": None}}
                    self.patch(kind, metadata["name"], release, metadata.get("namespace"))
            for namespace in {metadata.get("namespace") for metadata in found}:
                self.request("DELETE", self._path(kind, namespace))

    def install_crds(self) -> None:
        """Install those of the three hub CRDs that are missing."""
        missing = [name for name in HUB_CRDS.values() if not self._has_crd(name)]
        for name in missing:
            self.install_crd(self.crds / f"{name}.yaml")

    def install_crd(self, path: Path) -> None:
        crd = yaml.safe_load(path.read_text())
        self.create(crd | {"status": None})
        kind = crd["spec"]["names"]["kind"]
        eventually(lambda: kind in self._discover() and self._found(self._path(kind)))

    def remove_crd(self, kind: str) -> None:
        """Remove a kind and all its objects."""
        collection = self._path(kind)
        _, _, group, _, plural = collection.split("/")
        self.clear(kind)
        self.delete(CRD, f"{plural}.{group}")
        eventually(lambda: not self._has_crd(f"{plural}.{group}") and not self._found(collection))

    def _has_crd(self, name: str) -> bool:
        return self.exists(CRD, name)

    def _found(self, path: str) -> bool:
        response = self.http.get(path)
        if response.is_error and response.status_code != httpx.codes.NOT_FOUND:
            raise ApiError(response)
        return response.is_success

    def _patch(self, path: str, style: str, body: object) -> Object:
        headers = {"Content-Type": f"application/{style}-patch+json"}
        return self.request("PATCH", path, body, headers=headers)

    def _ensure_namespace(self, name: str) -> None:
        if name in self._namespaces:
            return
        try:
            self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        except ApiError as error:
            if error.status != httpx.codes.CONFLICT:
                raise
        self._namespaces.add(name)

    def _path(self, kind: str, namespace: str | None = None, *rest: str) -> str:
        if kind not in self._resources:
            # Just after a start, discovery lags behind what the server holds.
            self._resources[kind] = eventually(lambda: self._discover().get(kind), timeout=10)
        root, plural = self._resources[kind]
        scope = ("namespaces", namespace) if namespace else ()
        return "/".join((root, *scope, plural, *rest))

    def _discover(self) -> dict[str, tuple[str, str]]:
        """Each kind's API root and plural. Where a kind repeats, the server's first choice wins."""
        resources: dict[str, tuple[str, str]] = {}
        for base in ("/api", "/apis"):
            for group in self.request("GET", base, headers={"Accept": DISCOVERY})["items"]:
                for version in group["versions"]:
                    parts = (base, group["metadata"].get("name"), version["version"])
                    root = "/".join(filter(None, parts))
                    for resource in version.get("resources", ()):
                        kind = resource.get("responseKind", {}).get("kind")
                        resources.setdefault(kind, (root, resource["resource"]))
        return resources


def _connect(kubeconfig: Path) -> httpx.Client:
    settings = Configuration()
    load_kube_config(str(kubeconfig), client_configuration=settings, persist_config=False)
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    headers = {auth["key"]: auth["value"] for auth in settings.auth_settings().values()}
    return httpx.Client(
        base_url=settings.host, verify=tls, headers=headers, timeout=60, trust_env=False
    )
