"""Finds the hub's address and credentials, as kubectl does."""

import os
from dataclasses import dataclass
from pathlib import Path

from kubernetes.client import Configuration
from kubernetes.config import ConfigException, kube_config, load_incluster_config

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import read_yaml

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True)
class Credentials:
    configuration: Configuration
    namespace: str


class _Merger(kube_config.KubeConfigMerger):
    """The library's own reader quotes a broken line in its error, and that may be a token."""

    def load_config(self, path: str) -> None:
        config = read_yaml(Path(path))
        if not isinstance(config, dict):
            raise Failure(f"{path} is not a kubeconfig: it has no clusters, users and contexts")
        if self.config_merged is None:
            empty: dict[str, object] = {"clusters": [], "contexts": [], "users": []}
            self.config_merged = kube_config.ConfigNode(path, empty, path)
        for section in ("clusters", "contexts", "users"):
            self._merge(section, config.get(section) or [], path)  # type: ignore[no-untyped-call]
        if config.get("current-context"):
            self.config_merged.value.setdefault("current-context", config["current-context"])


def load_credentials(kubeconfig: Path | None, context: str | None) -> Credentials:
    """From the file given, else $KUBECONFIG, else the pod's service account, else ~/.kube."""
    paths = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
    if not paths and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _in_cluster()
    paths = paths or "~/.kube/config"
    if not any(Path(path).expanduser().exists() for path in paths.split(os.pathsep) if path):
        raise Failure(f"there is no kubeconfig at {paths}; name the hub's with --kubeconfig")
    configuration = Configuration(retries=0)
    try:
        merged = _Merger(paths).config  # type: ignore[no-untyped-call]
        loader = kube_config.KubeConfigLoader(merged, context, config_base_path=None)
        loader.load_and_set(configuration)
        namespace = loader.current_context["context"].get("namespace") or "default"
    except ConfigException as error:
        # Its messages end with the entry that they are about, secrets and all.
        cause = str(error).removeprefix("Invalid kube-config file. ").partition("/{")[0]
        raise Failure(f"the kubeconfig {paths} is not usable: {cause}") from None
    except (AttributeError, KeyError, OSError, TypeError, ValueError):
        raise Failure(
            f"the kubeconfig {paths} is not usable: a cluster, user or context in it is malformed"
        ) from None
    if not str(getattr(loader, "host", "")).startswith(("https://", "http://")):
        raise Failure(f"the kubeconfig {paths} is not usable: its server is not an https:// URL")
    return Credentials(configuration, namespace)


def _in_cluster() -> Credentials:
    configuration = Configuration(retries=0)
    try:
        load_incluster_config(configuration)
    except (ConfigException, OSError) as error:
        raise Failure(f"the pod's service account is not usable: {error}") from None
    namespace = _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.exists() else "default"
    return Credentials(configuration, namespace)
