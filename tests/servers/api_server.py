"""The Kubernetes API: kube-apiserver with RBAC, on etcd."""

import base64
import secrets
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

import httpx
import yaml

from tests.servers import fetch
from tests.servers.certificates import CertificateAuthority
from tests.servers.kube_client import DEFAULT_CRDS, KubeClient, Object
from tests.servers.local import Command, LocalServer
from tests.servers.ports import LOOPBACK
from tests.servers.waiting import eventually

RBAC = "rbac.authorization.k8s.io"
ACCOUNT_NAMESPACE = "default"


class KubeApi:
    """An API server that runs, whoever started it, given an administrator's kubeconfig."""

    def __init__(self, kubeconfig_path: Path, crds: Path = DEFAULT_CRDS) -> None:
        self.kubeconfig_path = kubeconfig_path
        self.crds = crds

    @cached_property
    def client(self) -> KubeClient:
        return KubeClient(self.kubeconfig_path, self.crds)

    def is_ready(self) -> bool:
        # kube-system, whose uid identifies a hub, can appear a moment after readiness.
        paths = ("/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default")
        with suppress(httpx.TransportError):
            return all(self.client.http.get(path, timeout=5).is_success for path in paths)
        return False

    def kubeconfig(
        self, path: Path, *, token: str | None = None, server: str | None = None
    ) -> Path:
        """Write the administrator's kubeconfig, with another token or URL if given."""
        config = yaml.safe_load(self.kubeconfig_path.read_text())
        if token is not None:
            for entry in config["users"]:
                entry["user"] = {"token": token}
        if server is not None:
            for entry in config["clusters"]:
                entry["cluster"]["server"] = server
        path.write_text(yaml.safe_dump(config))
        return path

    def service_account(self, name: str, rules: Sequence[Object]) -> str:
        """Give a ServiceAccount these RBAC rules across the cluster, and return a token of it."""
        account = {"name": name, "namespace": ACCOUNT_NAMESPACE}
        self._apply("v1", "ServiceAccount", account)
        self._apply(
            f"{RBAC}/v1",
            "ClusterRoleBinding",
            {"name": _role(name)},
            roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": _role(name)},
            subjects=[{"kind": "ServiceAccount", **account}],
        )
        self.set_rules(name, rules)
        path = f"/api/v1/namespaces/{ACCOUNT_NAMESPACE}/serviceaccounts/{name}/token"
        issued = self.client.request("POST", path, {"spec": {"expirationSeconds": 86400}})
        return issued["status"]["token"]

    def set_rules(self, name: str, rules: Sequence[Object]) -> None:
        """Replace a ServiceAccount's rules, and wait until they are in force."""
        # The authorizer reads from a cache. A rule for a made-up URL shows when it has caught up.
        url = f"/{secrets.token_hex(8)}"
        marked = [*rules, {"nonResourceURLs": [url], "verbs": ["get"]}]
        self._apply(f"{RBAC}/v1", "ClusterRole", {"name": _role(name)}, rules=marked)
        review = {
            "kind": "SubjectAccessReview",
            "metadata": {},
            "spec": {
                "user": f"system:serviceaccount:{ACCOUNT_NAMESPACE}:{name}",
                "nonResourceAttributes": {"path": url, "verb": "get"},
            },
        }
        eventually(lambda: self.client.create(review)["status"]["allowed"])

    def _apply(self, api_version: str, kind: str, metadata: Object, **fields: object) -> None:
        name, namespace = metadata["name"], metadata.get("namespace")
        if self.client.exists(kind, name, namespace):
            self.client.patch(kind, name, fields, namespace)
        else:
            header = {"apiVersion": api_version, "kind": kind, "metadata": metadata}
            self.client.create(header | fields)


def _role(account: str) -> str:
    return f"fleetwire-test-{account}"


class EtcdServer(LocalServer):
    def __init__(self) -> None:
        super().__init__()
        self.url = f"http://{LOOPBACK}:{self._reserve_port()}"
        self._peer_url = f"http://{LOOPBACK}:{self._reserve_port()}"
        self._membership = (
            f"--initial-advertise-peer-urls={self._peer_url}",
            f"--initial-cluster=default={self._peer_url}",
        )

    def _prepare(self) -> None:
        self._program = fetch.kubernetes() / "bin/etcd"

    def _command(self) -> Command:
        return [
            self._program,
            "--data-dir=data",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={self._peer_url}",
            *self._membership,
            "--experimental-watch-progress-notify-interval=5s",  # or quiet watches get no bookmarks
        ]

    def is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/health", trust_env=False).is_success
        return False

    def snapshot(self) -> Path:
        """A backup, which lasts as long as the server does."""
        path = self.directory / f"snapshot-{secrets.token_hex(4)}"
        self._etcdctl(f"--endpoints={self.url}", "snapshot", "save", path)
        return path

    def restore(self, snapshot: Path) -> None:
        """Go back to a backup, and so to its revision, under whichever clients there are."""
        self.kill()
        shutil.rmtree(self.directory / "data")
        self._etcdctl("snapshot", "restore", snapshot, "--data-dir=data", *self._membership)
        self.start()

    def _etcdctl(self, *arguments: str | Path) -> None:
        command = [self._program.with_name("etcdctl"), *arguments]
        with self.log_path.open("ab") as log:
            done = subprocess.run(command, cwd=self.directory, stdout=log, stderr=log, check=False)
        if done.returncode:
            raise self._failure(f"was failed by etcdctl (status {done.returncode})")


class ApiServer(KubeApi, LocalServer):
    """Stopping, killing and freezing concern kube-apiserver alone; `etcd` has the same methods."""

    stop_timeout = 10

    def __init__(self, *flags: str, crds: Path = DEFAULT_CRDS) -> None:
        LocalServer.__init__(self)
        KubeApi.__init__(self, self.directory / "kubeconfig", crds)
        self.port = self._reserve_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self.etcd = EtcdServer()
        self._cleanup.callback(self.etcd.close)
        self._flags = flags

    def start(self) -> Self:
        self.etcd.start()
        return super().start()

    def snapshot(self) -> Path:
        return self.etcd.snapshot()

    def restore(self, snapshot: Path) -> None:
        """As Kubernetes advises: kube-apiserver is down meanwhile. `etcd.restore` leaves it up."""
        self.kill()
        self.etcd.restore(snapshot)
        self.start()
        self.client._namespaces.clear()  # some of them are gone

    def _prepare(self) -> None:
        self._program = fetch.kubernetes() / "bin/kube-apiserver"
        authority = self.authority = CertificateAuthority(self.directory / "certificates")
        self._identity = authority.issue_server()
        token = secrets.token_hex(16)
        (self.directory / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        trusted = base64.b64encode(authority.certificate.read_bytes()).decode()
        cluster = {"server": self.url, "certificate-authority-data": trusted}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "hub", "cluster": cluster}],
            "users": [{"name": "user", "user": {"token": token}}],
            "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": "user"}}],
            "current-context": "hub",
        }
        self.kubeconfig_path.write_text(yaml.safe_dump(config))
        self._cleanup.callback(self.client.close)

    def _command(self) -> Command:
        return [
            self._program,
            f"--etcd-servers={self.etcd.url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self._identity.certificate}",
            f"--tls-private-key-file={self._identity.key}",
            f"--client-ca-file={self.authority.certificate}",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",  # as on OpenShift
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self._identity.certificate}",
            f"--service-account-signing-key-file={self._identity.key}",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--endpoint-reconciler-type=none",
            "--shutdown-watch-termination-grace-period=1s",  # or an open watch holds a stop up
            *self._flags,
        ]
