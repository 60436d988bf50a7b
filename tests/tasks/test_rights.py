"""The rights that admission checks, on a real API server. A policy there plays ACM's webhook."""

import pytest

from tests.exporter.faults.rig import documented_rules as exporter_rules
from tests.servers.waiting import eventually
from tests.tasks.site import documented_rules

ADMISSION = "admissionregistration.k8s.io/v1"
MAY_JOIN = (
    "authorizer.group('cluster.open-cluster-management.io').resource('managedclustersets')"
    ".subresource('join').check('create').allowed()"
)


@pytest.fixture
def as_on_acm(site):
    """Only in this site's namespace."""
    deployments = {
        "apiGroups": ["hive.openshift.io"],
        "apiVersions": ["*"],
        "resources": ["clusterdeployments"],
        "operations": ["CREATE"],
    }
    words = 'user "a" cannot add/remove the resource to/from ManagedClusterSet ""'
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {
                "resourceRules": [deployments],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site.hub}},
            },
            "validations": [{"expression": MAY_JOIN, "message": words, "reason": "Forbidden"}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": site.hub, "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        metadata = {"name": site.hub}
        site.client.create(
            {"apiVersion": ADMISSION, "kind": kind, "metadata": metadata, "spec": spec}
        )
    yield
    for kind in specs:
        site.client.delete(kind, site.hub)


def test_the_documented_rights_get_a_retry_past_admission(site, as_on_acm):
    def grant(rules):
        return site.api.service_account(site.hub, exporter_rules("ClusterRole") + rules)

    def without(word):
        return [each for each in documented_rules() if word not in each["resources"][0]]

    def is_stopped_by_admission():
        result = site.expect(site.ask("retry-provision", failed, dry_run=True), None)
        return "needs create on managedclustersets/join" in result.message

    failed = site.failed_install()
    site.owned_by(failed, "Secret", "install-config")
    site.kubeconfig = site.api.kubeconfig(site.folder / "agent", token=grant(without("join")))
    with site.running("ClusterDeployment:*:retry-provision"):
        eventually(is_stopped_by_admission)  # a new policy takes a moment
        grant(documented_rules())
        site.expect(site.ask("retry-provision", failed), "applied Recreated")
    assert site.owners("Secret", "install-config") == [site.deployment()["metadata"]["uid"]]
