"""Finds the hub's address and credentials, as kubectl does, and keeps them fresh."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import urllib3

from fleetwire_exporter.kube.auth.kubeconfig import (
    ClusterConfig,
    Context,
    Unusable,
    User,
    read_context,
)
from fleetwire_exporter.kube.auth.login import Login, Pems, tls_context
from fleetwire_exporter.kube.auth.route import open_pool, server_of
from fleetwire_runtime.errors import Failure

_POD_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_FRESH_SECONDS = 60


class Credentials:
    """From the file given, else $KUBECONFIG, else the pod's service account, else ~/.kube."""

    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        paths = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
        in_pod = not (paths or context) and "KUBERNETES_SERVICE_HOST" in os.environ
        paths = paths or "~/.kube/config"
        self._source = "the pod's service account" if in_pod else f"the kubeconfig {paths}"
        with self._explained():
            self.context = _of_pod() if in_pod else read_context(_existing(paths), context)
            server = server_of(self.context.cluster)
        self.server = server._replace(auth=None, query=None, fragment=None).url.rstrip("/")
        self._login = Login(self.context.cluster, self.context.user)
        self._pems: Pems | None = None
        self._read()

    def current(self) -> tuple[urllib3.PoolManager, urllib3.HTTPHeaderDict]:
        """The connections, and the headers for a request. It may read files or run a plugin."""
        if self._login.expired or time.monotonic() - self._read_at >= _FRESH_SECONDS:
            self._read()
        return self.pool, urllib3.HTTPHeaderDict(self._headers)

    def _read(self) -> None:
        cluster = self.context.cluster
        with self._explained():
            self._headers, pems = self._login.read()
            if pems != self._pems:
                self.pool = open_pool(cluster, tls_context(cluster, pems))
        self._pems, self._read_at = pems, time.monotonic()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Unusable as fault:
            raise Failure(f"{self._source} is not usable: {fault}") from None
        except (OSError, ValueError) as error:  # whose message may quote a secret
            cause = error.strerror if isinstance(error, OSError) else "a value in it is malformed"
            raise Failure(f"{self._source} is not usable: {cause}") from None


def _existing(paths: str) -> list[Path]:
    named = [Path(path).expanduser() for path in paths.split(os.pathsep) if path]
    if not (found := [path for path in named if path.exists()]):
        raise Failure(f"there is no kubeconfig at {paths}; name the hub's with --kubeconfig")
    return found


def _of_pod() -> Context:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}", "") for part in ("HOST", "PORT"))
    cluster = ClusterConfig(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        certificate_authority=str(_POD_ACCOUNT / "ca.crt"),
    )
    file = _POD_ACCOUNT / "namespace"
    namespace = file.read_text().strip() if file.exists() else "default"
    return Context(None, cluster, User(token_file=str(_POD_ACCOUNT / "token")), namespace)
