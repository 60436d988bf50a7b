"""Puts rendered objects on a real API server, and does a kubelet's part by hand."""

import json
import re

import yaml

from tests.deploy.charts import RESTRICTED, container_of, namespace_object, of_kind
from tests.servers.kube_client import CRD, OWN_CRDS, UPSTREAM_CRDS
from tests.servers.waiting import eventually

# The test server has none of these operators.
FOREIGN = ("kafka.strimzi.io", "monitoring.coreos.com", "route.openshift.io")
_CLUSTER_WIDE = (
    *("Namespace", "ClusterRole", "ClusterRoleBinding"),
    *("AddOnTemplate", "ClusterManagementAddOn"),
)


def install_crd(api, folder, api_version, kind, scope="Namespaced"):
    """The upstream one if it is there, else a stand-in that accepts any fields."""
    group, version = api_version.split("/")
    plural = f"{kind.lower()}s"
    name = f"{plural}.{group}"
    if api.client.exists(CRD, name):
        return
    file = UPSTREAM_CRDS / f"{name}.yaml"
    if not file.exists():
        crd = yaml.safe_load((OWN_CRDS / "clusterdeployments.hive.openshift.io.yaml").read_text())
        crd["metadata"]["name"] = name
        crd["spec"] |= {"group": group, "names": {"kind": kind, "plural": plural}, "scope": scope}
        crd["spec"]["versions"][0]["name"] = version
        file = folder / file.name
        file.write_text(yaml.safe_dump(crd))
    api.client.install_crd(file)


def install(api, objects, namespace):
    """Strictly, so that an unknown field is an error; and a warning is one too."""
    objects = [each for each in objects if not each["apiVersion"].startswith(FOREIGN)]
    [own] = of_kind(objects, "Namespace") or [namespace_object(namespace)]
    objects = [each for each in objects if each is not own]
    objects.insert(0, own | {"metadata": own["metadata"] | {"labels": RESTRICTED}})
    for other in {each["metadata"].get("namespace", namespace) for each in objects} - {namespace}:
        create(api, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": other}})
    # The profile is enforced on Pods alone, and no controller is here to make them.
    pods = [pod_of(each) for each in of_kind(objects, "Deployment", "Job")]
    for each in [*objects, *pods]:
        response = create(api, each, each["metadata"].get("namespace", namespace))
        assert response.is_success, response.text
        assert "warning" not in response.headers, response.headers["warning"]


def pod_of(workload):
    template = workload["spec"]["template"]
    metadata = template["metadata"] | {"generateName": workload["metadata"]["name"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def create(api, obj, namespace=None, *, dry_run=False):
    root = "/api/v1" if obj["apiVersion"] == "v1" else f"/apis/{obj['apiVersion']}"
    scope = "" if obj["kind"] in _CLUSTER_WIDE else f"/namespaces/{namespace}"
    plural = re.sub("y$", "ie", obj["kind"].lower()).replace("ingress", "ingresse") + "s"
    query = "fieldValidation=Strict" + "&dryRun=All" * dry_run
    return api.client.http.post(f"{root}{scope}/{plural}?{query}", json=obj)


def kubeconfig_of(api, workload, path, token):
    """What a pod has in place of one: its token, and its own namespace."""
    config = yaml.safe_load(api.kubeconfig(path, token=token).read_text())
    for each in config["contexts"]:
        each["context"]["namespace"] = workload["metadata"]["namespace"]
    path.write_text(yaml.safe_dump(config))
    return path


def token_of(api, workload):
    """Once the account's rights are in force."""
    namespace = workload["metadata"]["namespace"]
    account = workload["spec"]["template"]["spec"]["serviceAccountName"]
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
    token = api.client.request("POST", path, {"spec": {}})["status"]["token"]
    eventually(lambda: request_as(api, token, "GET", "/api/v1/namespaces/kube-system") != 403)
    if "--leader-elect" in container_of(workload)["args"]:
        leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        eventually(lambda: request_as(api, token, "POST", leases) != 403)  # with no body
    return token


def request_as(api, token, method, path, body=None):
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    return api.client.http.request(
        method, path, content=json.dumps(body) if body else None, headers=headers
    ).status_code


def mount(objects, workload, root, secrets=None):
    """Writes the workload's ConfigMaps, and these Secrets, under `root`. Returns their paths."""
    maps = {each["metadata"]["name"]: each["data"] for each in of_kind(objects, "ConfigMap")}
    volumes = {each["name"]: each for each in workload["spec"]["template"]["spec"]["volumes"]}
    paths = []
    for point in container_of(workload)["volumeMounts"]:
        volume = volumes[point["name"]]
        if source := volume.get("configMap"):
            files = maps[source["name"]] or {}
            if "items" in source:
                files = {item["path"]: files[item["key"]] for item in source["items"]}
        elif source := volume.get("secret"):
            files = secrets[source["secretName"]]
        elif point["name"] == "ledger":
            files = {}
            (root / point["mountPath"].lstrip("/")).mkdir(parents=True, exist_ok=True)
        else:
            continue
        paths.append(point["mountPath"])
        for name, text in files.items():
            file = root / point["mountPath"].lstrip("/") / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
    return paths


def as_on_this_machine(objects, workload, root, secrets=None):
    """Its arguments and variables, with its volumes under `root` and with no listener."""
    paths = mount(objects, workload, root, secrets)

    def moved(text):
        return re.sub("|".join(paths), lambda path: f"{root}{path[0]}", text)

    for properties in root.glob("etc/fleetwire/kafka.properties"):
        properties.write_text(moved(properties.read_text()))
    container = container_of(workload)
    variables = {}
    for each in container.get("env", ()):
        source = each.get("valueFrom", {}).get("secretKeyRef")
        value = secrets[source["name"]][source["key"]] if source else each["value"]
        variables[each["name"]] = value
    arguments = [moved(each) for each in container["args"] if not each.startswith("--listen=")]
    return arguments, variables
