"""What each built-in kind's controller writes, step by step, and the events that each step gives.

The objects pass their upstream CRDs, so they serve the pure tests and those on an API server.
"""

from dataclasses import dataclass

from tests.exporter.kinds.zero_touch import AGENT_SPEC, INSTANCE_SPEC

OCM = "open-cluster-management.io"
INSTALL_LOG = "level=info msg=waiting\n" * 5000 + "password: hunter2\nlevel=fatal msg=no quota\n"


def at(minute):
    return f"2026-01-01T10:{minute:02}:00Z"


def condition(name, status="True", minute=1, reason="AsExpected", message="", **more):
    stamped = {"lastTransitionTime": at(minute), "message": message}
    return {"type": name, "status": status, "reason": reason} | stamped | more


def conditions(*each, **more):
    return {"status": {"conditions": list(each), **more}}


def thing(api_version, kind, name, namespace="apps", labels=None, **parts):
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    metadata |= {"uid": f"uid-{name}", "creationTimestamp": at(0)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata} | parts


@dataclass
class Story:
    plural: str
    first: dict
    steps: list
    """Each has the parts of the object that it replaces, and the reasons that it gives."""
    status: str
    """At the end: of its row in `get resources`, or its cluster's phase."""

    @property
    def name(self):
        return self.first["metadata"]["name"]

    @property
    def reasons(self):
        return [reason for _, reasons in self.steps for reason in reasons]

    def after(self, step):
        return self.first | self.steps[step][0]


def decision(name, *clusters):
    labels = {f"cluster.{OCM}/placement": "prod"}
    chosen = {"decisions": [{"clusterName": each, "reason": ""} for each in clusters]}
    return thing(f"cluster.{OCM}/v1beta1", "PlacementDecision", name, labels=labels, status=chosen)


def provision_spec(stage, cluster="hive-1", **more):
    deployment = {"clusterDeploymentRef": {"name": cluster}}
    pod = {"containers": [{"name": "pod-spec-marker"}]}
    return {"spec": deployment | {"attempt": 0, "stage": stage, "podSpec": pod} | more}


def work_status(*each, replicas=None, kind="Deployment"):
    ready = [{"name": "ready", "fieldValue": {"type": "Integer", "integer": replicas}}]
    manifest = {
        "resourceMeta": {"ordinal": 0, "kind": kind, "namespace": "shop", "name": "web"},
        "conditions": [condition("Applied")],
        "statusFeedback": {} if replicas is None else {"values": ready},
    }
    return conditions(*each, resourceStatus={"manifests": [manifest]})


def argo(sync, health, **more):
    return {"status": {"sync": {"status": sync}, "health": {"status": health}, **more}}


def report(**clusters):
    rows = [
        {"cluster": name, "syncStatus": sync, "healthStatus": health}
        for name, (sync, health) in clusters.items()
    ]
    return {"statuses": {"clusterConditions": rows}}


def results(**clusters):
    return {"results": [{"source": name, "result": result} for name, result in clusters.items()]}


SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}}
PAYLOADS = [
    SECRET | {"stringData": {"key": "payload-marker"}},
    SECRET | {"kind": "ConfigMap", "data": {"key": "payload-marker"}},
]
STARTED = {"startedAt": at(2)}
HOSTED_SPEC = {
    "release": {"image": "example.com/release:4.17.3"},
    "pullSecret": {"name": "pull"},
    "platform": {"type": "None"},
    "etcd": {"managementType": "Managed", "managed": {"storage": {"type": "PersistentVolume"}}},
    "networking": {},
    "services": [
        {"service": name, "servicePublishingStrategy": {"type": "Route"}}
        for name in ("OAuthServer", "Konnectivity", "Ignition")
    ]
    + [{"service": "APIServer", "servicePublishingStrategy": {"type": "LoadBalancer"}}],
}

UPGRADE = Story(
    "clustergroupupgrades",
    thing(
        "ran.openshift.io/v1alpha1",
        "ClusterGroupUpgrade",
        "wave-1",
        spec={"clusters": ["edge-1", "edge-2"], "remediationStrategy": {"maxConcurrency": 2}},
    ),
    [
        (
            conditions(condition("Validated", "False", 0, "NotAllManagedPoliciesExist")),
            ["CguValidationFailure"],
        ),
        (conditions(condition("Progressing", "False", 1, "NotEnabled")), []),
        (conditions(condition("Progressing", minute=2), status=STARTED), ["CguStarted"]),
        (
            conditions(
                condition("Progressing", "False", 9, "TimedOut"),
                condition("Succeeded", "False", 9, "TimedOut"),
                status=STARTED,
                clusters=[
                    {"name": "edge-1", "state": "complete"},
                    {"name": "edge-2", "state": "timedout"},
                ],
            ),
            ["CguClusterSuccess", "CguClusterTimedout", "CguTimedout"],
        ),
    ],
    "TimedOut",
)
HOSTED = Story(
    "hostedclusters",
    thing("hypershift.openshift.io/v1beta1", "HostedCluster", "hosted-1", spec=HOSTED_SPEC),
    [
        (conditions(condition("ValidConfiguration", "False", 0, "Invalid")), ["ProvisionBlocked"]),
        (conditions(condition("Available", "False")), ["ProvisionStarted"]),
        (conditions(condition("InfrastructureReady", minute=2)), ["ProvisionProgress"]),
        (conditions(condition("Available", minute=7)), ["ProvisionCompleted"]),
        (
            conditions(condition("Available", "False", 8), condition("ValidReleaseImage", "False")),
            [],
        ),
    ],
    "Provisioned",
)
CLUSTER_API = Story(
    "clusters",
    thing("cluster.x-k8s.io/v1beta2", "Cluster", "capi-1", spec={"paused": False}),
    [
        ({"status": {"phase": "Pending"}}, []),
        ({"status": {"phase": "Provisioning"}}, ["ProvisionStarted"]),
        (conditions(condition("InfrastructureReady"), phase="Provisioned"), ["ProvisionProgress"]),
        (conditions(condition("Available", minute=9), phase="Provisioned"), ["ProvisionCompleted"]),
        (conditions(condition("Available", "False", 10), phase="Provisioned"), []),
    ],
    "Provisioned",
)
PROVISION = Story(
    "clusterprovisions",
    thing("hive.openshift.io/v1", "ClusterProvision", "hive-1-0-x", "hive-1")
    | provision_spec("initializing"),
    [
        (provision_spec("provisioning"), ["ProvisionProgress"]),
        (provision_spec("failed", installLog=INSTALL_LOG), []),
    ],
    "Failed",
)
POLICY_SET = Story(
    "policysets",
    thing(f"policy.{OCM}/v1beta1", "PolicySet", "hardening", spec={"policies": ["baseline"]}),
    [
        ({"status": {"compliant": "Compliant"}}, ["PolicySetCompliant"]),
        ({"status": {"statusMessage": "No status yet"}}, []),
        ({"status": {"compliant": "Compliant"}}, []),
        ({"status": {"compliant": "NonCompliant"}}, ["PolicySetNonCompliant"]),
    ],
    "NonCompliant",
)
ADD_ON = Story(
    "managedclusteraddons",
    thing(f"addon.{OCM}/v1alpha1", "ManagedClusterAddOn", "search", "edge-1", spec={}),
    [
        (conditions(condition("Available")), ["AddOnAvailable"]),
        (conditions(condition("Available", "Unknown", 2)), []),
        (conditions(condition("Available", minute=3)), []),
        (conditions(condition("Available"), condition("Degraded", minute=4)), ["AddOnDegraded"]),
        (conditions(condition("Available", "False", 5)), ["AddOnUnavailable"]),
    ],
    "Unavailable",
)
PLACEMENT = Story(
    "placementdecisions",
    decision("prod-1"),
    [
        ({"status": decision("", "edge-1", "edge-2")["status"]}, ["PlacementClusterAdded"] * 2),
        ({"status": decision("", "edge-2")["status"]}, ["PlacementClusterRemoved"]),
    ],
    "Decided",
)
WORK = Story(
    "manifestworks",
    thing(
        f"work.{OCM}/v1",
        "ManifestWork",
        "web",
        "edge-1",
        spec={"workload": {"manifests": PAYLOADS}},
    ),
    [
        (work_status(condition("Applied", "False")), ["WorkApplyFailed"]),
        (
            work_status(condition("Available", minute=2), condition("Applied", minute=2)),
            ["WorkApplied", "WorkAvailable"],
        ),
        (
            work_status(condition("Available"), condition("Applied"), replicas=3),
            ["WorkFeedbackChanged"],
        ),
    ],
    "Available",
)
APPLICATION_SET = Story(
    "multiclusterapplicationsetreports",
    thing(f"apps.{OCM}/v1alpha1", "MulticlusterApplicationSetReport", "shop-set"),
    [
        (report(a=("Synced", "Healthy")), ["ApplicationSynced", "ApplicationHealthy"]),
        (report(a=("OutOfSync", "Healthy")), ["ApplicationOutOfSync"]),
        (report(b=("Unknown", "Degraded")), ["ApplicationDegraded", "ApplicationRemoved"]),
    ],
    "Degraded",
)
APPLICATION = Story(
    "applications",
    thing(
        "argoproj.io/v1alpha1",
        "Application",
        "shop",
        spec={"project": "default", "destination": {"name": "edge-1"}},
    ),
    [
        (argo("Synced", "Healthy"), ["ApplicationSynced", "ApplicationHealthy"]),
        (argo("OutOfSync", "Degraded"), ["ApplicationOutOfSync", "ApplicationDegraded"]),
        (
            argo(
                "OutOfSync",
                "Degraded",
                operationState={"phase": "Failed", "startedAt": at(3), "operation": {}},
            ),
            ["ApplicationSyncFailed"],
        ),
    ],
    "Degraded",
)
SUBSCRIPTION = Story(
    "subscriptions",
    thing(f"apps.{OCM}/v1", "Subscription", "blog", spec={"channel": "apps/git"}),
    [
        ({"status": {"phase": "Propagated"}}, ["SubscriptionPropagated"]),
        ({"status": {"phase": "PropagationFailed"}}, ["SubscriptionPropagationFailed"]),
    ],
    "PropagationFailed",
)
SUBSCRIPTION_REPORT = Story(
    "subscriptionreports",
    thing(f"apps.{OCM}/v1alpha1", "SubscriptionReport", "wiki", reportType="Application"),
    [
        (results(a="deployed"), ["SubscriptionDeployed"]),
        (results(a="deployed", b="failed"), ["SubscriptionFailed"]),
    ],
    "Failed",
)
ROLLOUT = Story(
    "rollouts",
    thing("argoproj.io/v1alpha1", "Rollout", "cart", spec={}),
    [
        ({"status": {"phase": "Paused", "currentStepIndex": 1}}, ["RolloutPaused"]),
        ({"status": {"phase": "Paused", "currentStepIndex": 3}}, ["RolloutPaused"]),
        ({"status": {"phase": "Degraded", "abort": True}}, ["RolloutDegraded"]),
        ({"status": {"phase": "Healthy"}}, ["RolloutHealthy"]),
    ],
    "Healthy",
)


def distribution(version, desired=None, **more):
    ocp = {"version": version, "desiredVersion": desired or version} | more
    nodes = [{"name": "node-marker"}]
    return {"status": {"distributionInfo": {"type": "OCP", "ocp": ocp}, "nodeList": nodes}}


CLUSTER_INFO = Story(
    "managedclusterinfos",
    thing(f"internal.{OCM}/v1beta1", "ManagedClusterInfo", "ocp-1", "ocp-1", spec={}),
    [
        (distribution("4.18.3", availableUpdates=["4.18.9"]), []),
        (distribution("4.18.3", "4.18.9"), ["ClusterUpgradeStarted"]),
        (distribution("4.18.3", "4.18.9", upgradeFailed=True), ["ClusterUpgradeFailed"]),
        (distribution("4.18.9"), []),
    ],
    "UpToDate",
)


def curating(status, minute, *steps, job="curator-job-a", curation="upgrade", end=""):
    reason = "Job_failed" if " Failed - " in end else "Job_has_finished"
    message = f"{job} DesiredCuration: {curation}{end}"
    return conditions(condition("clustercurator-job", status, minute, reason, message), *steps)


def step(name, status, minute, message="", reason="Job_has_finished"):
    return condition(name, status, minute, reason, message)


HOOK = [{"name": "Tell the CMDB", "extra_vars": {"site": "vars-marker"}}]
PREHOOK_DONE = step("prehook-ansiblejob", "True", 2)
WORKING = "Upgrade status - Working towards 4.18.9: 106 of 863 done (12% complete)"
CURATOR = Story(
    "clustercurators",
    thing(
        f"cluster.{OCM}/v1beta1",
        "ClusterCurator",
        "ocp-2",
        "ocp-2",
        spec={
            "desiredCuration": "upgrade",
            "upgrade": {"desiredUpdate": "4.18.9", "towerAuthSecret": "secret-marker"}
            | {"prehook": HOOK, "posthook": HOOK},
        },
    ),
    [
        (
            curating("False", 1, step("prehook-ansiblejob", "False", 1)),
            ["CuratorUpgradeStarted", "CuratorPrehookStarted"],
        ),
        (
            curating("False", 1, PREHOOK_DONE, step("monitor-upgrade", "False", 3, WORKING)),
            ["CuratorPrehookCompleted"],
        ),
        (
            curating("False", 1, PREHOOK_DONE, step("posthook-ansiblejob", "False", 40)),
            ["CuratorPosthookStarted"],
        ),
        ({"status": {}}, []),
        (
            curating("True", 42, end=" Version (4.18.9;;;;)"),
            ["CuratorPosthookCompleted", "CuratorUpgradeCompleted"],
        ),
    ],
    "Completed",
)
INSTANCE = Story(
    "clusterinstances",
    thing(
        f"siteconfig.{OCM}/v1alpha1",
        "ClusterInstance",
        "site-1",
        "site-1",
        spec=INSTANCE_SPEC | {"clusterName": "site-1"},
    ),
    [
        (conditions(condition("RenderedTemplates", "False", 1, "Failed")), ["ProvisionBlocked"]),
        (conditions(condition("Provisioned", "False", 2, "InProgress")), []),
        (conditions(condition("Provisioned", "True", 50, "Completed")), []),
    ],
    "Provisioned",
)


def agents(state, percent, *each):
    return conditions(*each, debugInfo={"state": state}, progress={"totalPercentage": percent})


UNDER_WAY = condition("Completed", "False", 5, "InstallationInProgress")
AGENT_INSTALL = Story(
    "agentclusterinstalls",
    thing(
        "extensions.hive.openshift.io/v1beta1",
        "AgentClusterInstall",
        "site-2",
        "site-2",
        spec=AGENT_SPEC | {"clusterDeploymentRef": {"name": "site-2"}},
    ),
    [
        (conditions(condition("SpecSynced", "False", 1, "InputError")), ["ProvisionBlocked"]),
        (agents("installing", 10, UNDER_WAY), ["ProvisionProgress"]),
        (agents("installing", 60, UNDER_WAY), []),
        (agents("finalizing", 80, UNDER_WAY), ["ProvisionProgress"]),
    ],
    "Provisioning",
)

STORIES = {each.first["kind"]: each for each in list(vars().values()) if isinstance(each, Story)}
