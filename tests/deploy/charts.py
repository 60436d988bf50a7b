"""Renders the charts."""

import json
import subprocess

import yaml

from tests.servers import fetch
from tests.support import ROOT

DEPLOY = ROOT / "deploy"
EXPORTER, HUB = "fleetwire-exporter", "fleetwire-hub"
REQUIRED = {
    EXPORTER: {"hub": "east", "kafka": {"bootstrap": "kafka:9092"}},
    HUB: {"kafka": {"bootstrap": "kafka:9092"}},
}
ADDON = {"hub": "", "addon": {"enabled": True}}
NO_KAFKA = {"kafka": {"bootstrap": ""}}
_SECRETS = {"tokenSecret": "token", "caSecret": "authority", "certificateSecret": "identity"}
TO_A_URL = NO_KAFKA | {"to": {"url": "https://rules.example.com:5000/fleet"} | _SECRETS}
AS_A_GO_AGENT = {"dialect": "globalhub", "globalhub": {"eventSendMode": "single"}}
_OPTIONS = {
    "schemaRegistry": {"url": "https://registry.example.com"} | _SECRETS,
    "serviceAccount": {"annotations": {"example.com/role": "fleet"}},
    "strimzi": {"cluster": "main"},
    "serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
    "alertRules": {"enabled": True},
    "networkPolicy": {
        "enabled": True,
        "from": [{"namespaceSelector": {}}],
        "egress": [{"ports": [{"port": 9093}]}],
    },
    "image": {"pullSecrets": ["pull"]},
    "nodeSelector": {"role": "infra"},
    "tolerations": [{"key": "infra", "operator": "Exists"}],
    "podLabels": {"team": "fleet"},
    "extraArgs": ["--log-level=debug"],
}
EVERYTHING = {
    EXPORTER: _OPTIONS
    | {
        "kubernetesEvents": True,
        "format": "avro",
        "mode": "structured",
        "watch": [{"plural": "backups", "apiVersion": "velero.io/v1", "kind": "Backup"}],
        "tasks": {
            "allow": [
                {"kind": "ConfigMap", "group": "", "plural": "configmaps", "namespace": "team-a"},
                {"kind": "Namespace", "group": "", "plural": "namespaces", "namespace": "team-b"},
            ],
            "retryIn": ["edge-1"],
        },
    },
    HUB: _OPTIONS
    | {
        "ingress": {"enabled": True, "host": "fleet.example.com", "tlsSecret": "fleet"},
        "route": {"enabled": True},
        "access": {
            "file": "- {name: red, role: viewer, token_file: /etc/tokens/teams/red}\n",
            "tokenSecrets": ["teams"],
        },
        "alertmanager": {
            "urls": ["https://am-0:9093", "https://am-1:9093"],
            "loginSecret": "pager",
            "caSecret": "pager-ca",
        },
        "rules": {
            "day-2": {
                "rulebook": "[]",
                "files": {"manifests/a.j2": "{{ a }}"},
                "inventory": "localhost",
                "envVars": ["TOKEN"],
                "envFrom": [{"secretRef": {"name": "tokens"}}],
                "replicas": 2,
            },
            "triage": {
                "rulebook": "- sources: [{ansible.eda.alertmanager: {host: 0.0.0.0}}]",
                "vars": "team: fleet",
                "vaultSecret": "vault",
                "ports": {"alerts": 5000, "hooks": 5001},
                "from": [{"podSelector": {"matchLabels": {"app": "alertmanager"}}}],
            },
        },
    },
}
RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}


class Refused(Exception):
    pass


def tool(name, *arguments, text=None):
    command = [fetch.chart_tools() / "bin" / name, *map(str, arguments)]
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    if result.returncode:
        raise Refused(result.stderr + result.stdout)
    return result.stdout


def helm(verb, chart, values, *flags, namespace="fleetwire"):
    release = [] if verb == "lint" else [chart]
    arguments = [*release, DEPLOY / "helm" / chart, "--namespace", namespace, "--values=-", *flags]
    return tool("helm", verb, *arguments, text=json.dumps(REQUIRED[chart] | values))


def render(chart, values=None, *flags, namespace="fleetwire"):
    return objects_in(helm("template", chart, values or {}, *flags, namespace=namespace))


def objects_in(text):
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def of_kind(objects, *kinds):
    return [each for each in objects if each["kind"] in kinds]


def container_of(workload):
    [container] = workload["spec"]["template"]["spec"]["containers"]
    return container


def namespace_object(name):
    metadata = {"name": name, "labels": RESTRICTED}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
