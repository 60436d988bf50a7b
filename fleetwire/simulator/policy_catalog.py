"""The policies that a simulated hub enforces."""

from typing import NamedTuple


class PolicyCheck(NamedTuple):
    """One template of a policy: an object that the cluster must have."""

    name: str
    api_version: str
    kind: str
    target: str
    namespace: str | None = None


class PolicyEntry(NamedTuple):
    name: str
    severity: str
    category: str
    control: str
    checks: tuple[PolicyCheck, ...]
    enforced: bool = False
    depends_on: str | None = None
    ignores_pending: bool = False
    """It counts as compliant while it waits for its dependency."""


_CM = "CM Configuration Management"
_SC = "SC System and Communications Protection"
_AC = "AC Access Control"
_AU = "AU Audit and Accountability"
_CONFIG = "config.openshift.io/v1"
_RBAC = "rbac.authorization.k8s.io/v1"
_OLM = "operators.coreos.com/v1alpha1"
_MACHINES = "machineconfiguration.openshift.io/v1"
_COMPLIANCE = "openshift-compliance"

_ENTRIES = (
    PolicyEntry(
        "etcd-encryption",
        "high",
        _SC,
        "SC-28 Protection of Information at Rest",
        (PolicyCheck("enable-etcd-encryption", _CONFIG, "APIServer", "cluster"),),
    ),
    PolicyEntry(
        "compliance-operator",
        "medium",
        _CM,
        "CM-2 Baseline Configuration",
        (
            PolicyCheck("compliance-namespace", "v1", "Namespace", _COMPLIANCE),
            PolicyCheck(
                "compliance-operator", _OLM, "Subscription", "compliance-operator", _COMPLIANCE
            ),
        ),
        enforced=True,
    ),
    PolicyEntry(
        "cis-scan",
        "high",
        _CM,
        "CM-6 Configuration Settings",
        (
            PolicyCheck(
                "cis", "compliance.openshift.io/v1alpha1", "ComplianceSuite", "cis", _COMPLIANCE
            ),
        ),
        depends_on="compliance-operator",
    ),
    PolicyEntry(
        "cluster-admins",
        "critical",
        _AC,
        "AC-6 Least Privilege",
        (PolicyCheck("limit-cluster-admins", _RBAC, "ClusterRoleBinding", "cluster-admins"),),
    ),
    PolicyEntry(
        "network-isolation",
        "high",
        _SC,
        "SC-7 Boundary Protection",
        (
            PolicyCheck("deny-all", "networking.k8s.io/v1", "NetworkPolicy", "deny-all", "apps"),
            PolicyCheck(
                "allow-ingress", "networking.k8s.io/v1", "NetworkPolicy", "ingress", "apps"
            ),
        ),
    ),
    PolicyEntry(
        "audit-logging",
        "medium",
        _AU,
        "AU-2 Event Logging",
        (
            PolicyCheck(
                "logging-operator", _OLM, "Subscription", "cluster-logging", "openshift-logging"
            ),
        ),
        enforced=True,
        depends_on="etcd-encryption",
        ignores_pending=True,
    ),
    PolicyEntry(
        "single-sign-on",
        "high",
        "IA Identification and Authentication",
        "IA-2 Organizational Users",
        (PolicyCheck("identity-provider", _CONFIG, "OAuth", "cluster"),),
    ),
    PolicyEntry(
        "trusted-registries",
        "critical",
        _CM,
        "CM-11 User-Installed Software",
        (PolicyCheck("allowed-registries", _CONFIG, "Image", "cluster"),),
    ),
    PolicyEntry(
        "time-sync",
        "low",
        _AU,
        "AU-8 Time Stamps",
        (PolicyCheck("chrony", _MACHINES, "MachineConfig", "99-chrony"),),
    ),
)


def policy_entry(index: int) -> PolicyEntry:
    """Past the platform's own policies come as many tenants' quotas as are wanted."""
    if index < len(_ENTRIES):
        return _ENTRIES[index]
    tenant = f"tenant-{index - len(_ENTRIES) + 1:02}"
    check = PolicyCheck(f"{tenant}-quota", "v1", "ResourceQuota", "compute", tenant)
    return PolicyEntry(f"{tenant}-quota", "low", _SC, "SC-6 Resource Availability", (check,))
