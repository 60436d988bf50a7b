"""Does by hand what OCM's add-on manager does with an AddOnTemplate."""

import json
import re

from tests.deploy.charts import container_of, of_kind
from tests.deploy.cluster import install_crd

_KINDS = (
    ("addon.open-cluster-management.io/v1alpha1", "AddOnTemplate", "Cluster"),
    ("addon.open-cluster-management.io/v1alpha1", "ClusterManagementAddOn", "Cluster"),
    ("work.open-cluster-management.io/v1", "ManifestWork", "Namespaced"),
    ("cluster.open-cluster-management.io/v1beta1", "Placement", "Namespaced"),
    ("cluster.open-cluster-management.io/v1beta2", "ManagedClusterSetBinding", "Namespaced"),
)


def install_crds(api, folder):
    for kind in _KINDS:
        install_crd(api, folder, *kind)


def manifests_for(objects, hub, moved_to=None):
    """`moved_to` is an AddOnDeploymentConfig's agentInstallNamespace."""
    [template] = of_kind(objects, "AddOnTemplate")
    assert "registration" not in template["spec"], "that would add a volume"
    variables = {"CLUSTER_NAME": hub} | ({"INSTALL_NAMESPACE": moved_to} if moved_to else {})
    text = json.dumps(template["spec"]["agentSpec"]["workload"]["manifests"])
    # OCM would put nothing in the place of a variable that it does not know.
    manifests = json.loads(re.sub(r"\{\{(.*?)\}\}", lambda found: variables[found[1]], text))
    for deployment in of_kind(manifests, "Deployment"):
        added = [{"name": name, "value": value} for name, value in variables.items()]
        container_of(deployment).setdefault("env", []).extend(added)
    for each in manifests if moved_to else ():
        if each["kind"] == "Namespace":
            each["metadata"]["name"] = moved_to
        if "namespace" in each["metadata"]:
            each["metadata"]["namespace"] = moved_to
        for subject in each.get("subjects", ()):
            subject["namespace"] = moved_to
    return manifests
