"""Runs a kubeconfig's credential plugin."""

import base64
import os
import subprocess
import sys
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from fleetwire_exporter.kube.auth.kubeconfig import ClusterConfig, Plugin, Unusable
from fleetwire_runtime.text import one_line

_EXTENSION = "client.authentication.k8s.io/exec"
_UNATTENDED_SECONDS = 60


class Grant(Struct, frozen=True, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, Meta(tz=True)] | None = None

    @property
    def expired(self) -> bool:
        expiry = self.expiration_timestamp
        return expiry is not None and expiry <= datetime.now(UTC)


class _Answer(Struct, rename="camel"):
    api_version: str
    status: Grant


def run_plugin(plugin: Plugin, cluster: ClusterConfig, authority: bytes) -> Grant:
    """Nothing that it prints is quoted, since that may be a secret."""
    name = f"its exec plugin {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise Unusable(f"{name} needs a terminal")
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster, authority)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {each.name: each.value for each in plugin.env}
    variables["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    try:
        done = subprocess.run(
            [plugin.command, *plugin.args],
            env=os.environ | variables,
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if sys.stderr.isatty() else subprocess.DEVNULL,  # to a person, not a log
            timeout=None if interactive else _UNATTENDED_SECONDS,
        )
    except OSError as error:
        cause = one_line(f"{error.strerror}. {plugin.install_hint}").removesuffix(".")
        raise Unusable(f"{name} cannot be run: {cause}") from None
    except subprocess.TimeoutExpired:
        raise Unusable(f"{name} gave no answer in {_UNATTENDED_SECONDS} s") from None
    if done.returncode:
        raise Unusable(f"{name} ended with status {done.returncode}; on a terminal it shows why")
    try:
        answer = msgspec.json.decode(done.stdout, type=_Answer)
    except (msgspec.DecodeError, UnicodeError):
        raise Unusable(f"{name} printed no ExecCredential") from None
    if answer.api_version != plugin.api_version:
        raise Unusable(f"{name} did not answer in {plugin.api_version}")
    if not (answer.status.token or answer.status.client_certificate_data):
        raise Unusable(f"{name} gave neither a token nor a certificate")
    return answer.status


def _cluster_info(cluster: ClusterConfig, authority: bytes) -> dict[str, object]:
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "config": next((it.extension for it in cluster.extensions if it.name == _EXTENSION), None),
    }
    return {name: value for name, value in info.items() if value}
