"""The files under deploy/ that `make manifests` writes."""

import json

import yaml

from fleetwire.cli import go_flags
from fleetwire_exporter.allowances import DEFAULT_VERBS, TaskVerb
from fleetwire_exporter.kinds.registry import built_in_kinds
from fleetwire_exporter.settings import ExportSettings, GoSettings
from fleetwire_exporter.tasks import rights
from fleetwire_runtime.kafka import KafkaSettings
from tests.deploy.boards import board_files
from tests.deploy.charts import (
    ADDON,
    DEPLOY,
    EXPORTER,
    HUB,
    container_of,
    namespace_object,
    of_kind,
    render,
)

_HEADER = "# Written by `make manifests`.\n"
_COMMON = DEPLOY / "helm/common"


def chart_files():
    kinds = {
        kind.name: {"group": kind.group, "plural": kind.spellings[1]} for kind in built_in_kinds()
    }
    for kind in go_flags.applied(GoSettings(), ExportSettings(hub="", kafka=KafkaSettings())).kinds:
        kinds[kind.name]["inGoDialect"] = True
    schemas = yaml.safe_load((_COMMON / "schemas.yaml").read_text())
    schemas[EXPORTER]["kinds"] = {name: {"type": "boolean"} for name in kinds}
    files = {f"helm/{EXPORTER}/kinds.yaml": _HEADER + yaml.safe_dump(kinds)}
    files[f"helm/{EXPORTER}/task-rights.yaml"] = _HEADER + _task_rights()
    allowed = schemas[EXPORTER]["tasks"]["allow"]["items"]["properties"]
    allowed["verbs"]["items"] = {"enum": list(map(str, TaskVerb))}
    for chart in (EXPORTER, HUB):
        schema = _schema(schemas[chart])
        files[f"helm/{chart}/values.schema.json"] = json.dumps(schema, indent=2) + "\n"
        files[f"helm/{chart}/templates/_common.tpl"] = (_COMMON / "_common.tpl").read_text()
    return files


def manifest_files():
    return {
        "manifests/exporter/resources.yaml": _plain(EXPORTER, {}),
        "manifests/hub/resources.yaml": _plain(HUB, {"tokenSecret": "fleetwire-token"}),
        "manifests/addon/resources.yaml": _plain_addon(),
    }


def _task_rights():
    further = [
        {
            "kind": each.kind,
            "tasks": each.tasks,
            "clusterWide": each.cluster_wide,
            "rule": {"apiGroups": [each.group], "resources": [each.resource], "verbs": each.verbs},
        }
        for each in rights.FURTHER
    ]
    default = sorted(DEFAULT_VERBS - rights.ONLY_ON_DEPLOYMENTS)
    table = {"default": default, "onTheKind": rights.ON_THE_KIND, "further": further}
    return yaml.safe_dump(json.loads(json.dumps(table)), default_flow_style=None, width=120)


def _schema(keys):
    if "type" in keys:
        return keys
    properties = {name: _schema(each) for name, each in keys.items()}
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _plain(chart, values):
    """The hub's name and Kafka's address come from the kustomization, as variables."""
    variables = {"envFrom": [{"configMapRef": {"name": f"{chart}-variables"}}]}
    objects = render(chart, values | variables, "--skip-tests")
    for deployment in of_kind(objects, "Deployment"):
        _drop_flags(deployment, "--hub", "--kafka", "--lease-namespace")
    for role in of_kind(objects, "Role"):
        for rule in role["rules"]:
            rule.pop("resourceNames", None)  # the Lease is named after the hub
    return _HEADER + yaml.safe_dump_all([namespace_object("fleetwire"), *objects], sort_keys=False)


def _plain_addon():
    """Kafka's address is a variable, which the kustomization can find by its name."""
    kafka = {
        "bootstrap": "kafka:9093",
        "caSecret": "kafka-ca",
        "userSecret": "fleetwire-exporter-{{CLUSTER_NAME}}",
        "authentication": "scram-sha-512",
    }
    address = {"name": "FLEETWIRE_KAFKA", "value": kafka["bootstrap"]}
    objects = render(EXPORTER, ADDON | {"kafka": kafka, "env": [address]})
    [template] = of_kind(objects, "AddOnTemplate")
    [deployment] = of_kind(template["spec"]["agentSpec"]["workload"]["manifests"], "Deployment")
    _drop_flags(deployment, "--kafka")
    return _HEADER + yaml.safe_dump_all(objects, sort_keys=False)


def _drop_flags(deployment, *flags):
    args = container_of(deployment)["args"]
    args[:] = [each for each in args if each.partition("=")[0] not in flags]


if __name__ == "__main__":
    for files in (chart_files, manifest_files, board_files):
        for path, text in files().items():
            (DEPLOY / path).write_text(text)
