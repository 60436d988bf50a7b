import base64

import pytest
import yaml

from tests.doctor.support import assert_only_fault, examine, with_status
from tests.servers.certificates import CertificateAuthority
from tests.servers.proxy import FaultProxy
from tests.tasks.site import documented_rules


def rule(group, resource, *verbs):
    return {"apiGroups": [group], "resources": [resource], "verbs": list(verbs)}


RULES = {
    "identity": rule("", "namespaces", "get") | {"resourceNames": ["kube-system"]},
    "ManagedCluster": rule(
        "cluster.open-cluster-management.io", "managedclusters", "list", "watch"
    ),
    "ClusterDeployment": rule("hive.openshift.io", "clusterdeployments", "list", "watch"),
    "Policy": rule("policy.open-cluster-management.io", "policies", "list", "watch"),
    "lease": rule("coordination.k8s.io", "leases", "get", "create", "update"),
}


@pytest.fixture
def with_rules(hub_api, hub, tmp_path):
    def run(rules, *flags):
        token = hub_api.service_account(hub, list(rules.values()))
        kubeconfig = hub_api.kubeconfig(tmp_path / "kubeconfig", token=token)
        return examine("--hub", hub, "--kubeconfig", kubeconfig, "--leader-elect", *flags)

    return run


def test_the_documented_rights_pass_and_no_lease_is_taken(with_rules, hub_api, hub):
    passed = with_status("ok", with_rules(RULES))
    assert {f"hub {name}" for name in [*RULES, "reach", "least privilege"]} <= set(passed)
    assert hub in passed["hub reach"]["detail"]
    assert not hub_api.client.exists("Lease", f"fleetwire-{hub}", "default")


@pytest.mark.parametrize(
    ("check", "verb"), [(check, verb) for check, each in RULES.items() for verb in each["verbs"]]
)
def test_each_missing_right_is_named(with_rules, check, verb):
    verbs = [each for each in RULES[check]["verbs"] if each != verb] or ["delete"]
    findings = with_rules(RULES | {check: RULES[check] | {"verbs": verbs}})
    assert_only_fault(findings, f"hub {check}", says=f"may not {verb}", fix=f"verbs: [{verb}]")
    assert RULES[check]["resources"][0] in findings[f"hub {check}"]["fix"]


def test_a_defined_kind_needs_its_right(with_rules, tmp_path):
    (tmp_path / "quota.yaml").write_text("apiVersion: v1\nkind: ResourceQuota\n")
    findings = with_rules(RULES, "--watch", tmp_path / "quota.yaml")
    assert_only_fault(findings, "hub ResourceQuota", says="list or watch", fix="[resourcequotas]")


def test_each_allowed_task_needs_its_rights(with_rules):
    rules = RULES | {"tasks": rule("", "configmaps", "get", "create", "patch")}
    findings = with_rules(rules, "--allow-tasks", "ConfigMap:a,ConfigMap:edge-*,Typo:a")
    assert_only_fault(findings, "hub tasks on configmap:a", says="delete", fix="a Role in a")
    warnings = with_status("warning", findings)
    assert {"hub tasks on configmap:edge-*", "hub tasks on typo:a"} <= set(warnings)


def test_an_allowance_that_can_allow_nothing_is_a_fault(with_rules):
    allowed = "ManagedCluster:edge-1,ConfigMap:,ClusterDeployment:a:delete-installed"
    failed = with_status("failed", with_rules(RULES, "--allow-tasks", allowed))
    assert ["it allows nothing" in each["detail"] for each in failed.values()] == [True] * 3


def test_a_retry_needs_the_right_that_acms_webhook_checks(with_rules):
    *in_namespace, join = documented_rules()
    flags = ("--allow-tasks", "ClusterDeployment:a:diagnose,retry-provision,clean-up")
    rules, check = RULES | dict(enumerate(in_namespace)), "hub tasks on clusterdeployment:a"
    findings = with_rules(rules, *flags)
    assert_only_fault(findings, check, says="create managedclustersets/join", fix="a ClusterRole")
    assert check in with_status("ok", with_rules(rules | {"join": join}, *flags))


def test_a_namespace_for_the_lease_that_does_not_exist(with_rules):
    findings = with_rules(RULES, "--lease-namespace", "nowhere")
    assert_only_fault(findings, "hub lease", says="nowhere", fix="--lease-namespace")


def test_a_cluster_that_is_no_hub(hub_api):
    hub_api.client.remove_crd("ManagedCluster")
    findings = examine("--kubeconfig", hub_api.kubeconfig_path)
    assert_only_fault(findings, "hub ManagedCluster", says="not installed", fix="--kubeconfig")


def test_an_administrators_account_is_a_warning(hub_api):
    findings = examine("--kubeconfig", hub_api.kubeconfig_path)
    assert_only_fault(
        findings, "hub least privilege", says="Secret", fix="account of its own", status="warning"
    )


def test_a_wrong_token(hub_api, tmp_path):
    findings = examine("--kubeconfig", hub_api.kubeconfig(tmp_path / "config", token="expired"))
    assert_only_fault(findings, "hub login", says="401", fix="new token")


def test_a_wrong_authority(hub_api, tmp_path):
    config = yaml.safe_load(hub_api.kubeconfig_path.read_text())
    stranger = CertificateAuthority(tmp_path / "stranger").certificate.read_bytes()
    config["clusters"][0]["cluster"]["certificate-authority-data"] = base64.b64encode(
        stranger
    ).decode()
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    findings = examine("--kubeconfig", tmp_path / "config")
    assert_only_fault(findings, "hub TLS", says="verify failed", fix="authority")


def test_a_hub_that_is_away(hub_api, tmp_path):
    with FaultProxy(hub_api.client.http.base_url.port) as proxy:
        proxy.cut()
        config = hub_api.kubeconfig(tmp_path / "config", server=f"https://127.0.0.1:{proxy.port}")
        findings = examine("--kubeconfig", config)
    assert_only_fault(findings, "hub reach", says=str(proxy.port), fix="server")


def test_a_missing_kubeconfig(tmp_path):
    findings = examine("--kubeconfig", tmp_path / "none")
    assert_only_fault(findings, "hub credentials", says="no kubeconfig", fix="--kubeconfig")
