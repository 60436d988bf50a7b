# Written by `make manifests`.
AgentClusterInstall:
  group: extensions.hive.openshift.io
  plural: agentclusterinstalls
Application:
  group: argoproj.io
  plural: applications
Cluster:
  group: cluster.x-k8s.io
  plural: clusters
ClusterCurator:
  group: cluster.open-cluster-management.io
  plural: clustercurators
ClusterDeployment:
  group: hive.openshift.io
  plural: clusterdeployments
ClusterGroupUpgrade:
  group: ran.openshift.io
  plural: clustergroupupgrades
ClusterInstance:
  group: siteconfig.open-cluster-management.io
  plural: clusterinstances
ClusterProvision:
  group: hive.openshift.io
  plural: clusterprovisions
HostedCluster:
  group: hypershift.openshift.io
  plural: hostedclusters
ManagedCluster:
  group: cluster.open-cluster-management.io
  plural: managedclusters
ManagedClusterAddOn:
  group: addon.open-cluster-management.io
  plural: managedclusteraddons
ManagedClusterInfo:
  group: internal.open-cluster-management.io
  plural: managedclusterinfos
ManifestWork:
  group: work.open-cluster-management.io
  plural: manifestworks
MulticlusterApplicationSetReport:
  group: apps.open-cluster-management.io
  plural: multiclusterapplicationsetreports
PlacementDecision:
  group: cluster.open-cluster-management.io
  plural: placementdecisions
Policy:
  group: policy.open-cluster-management.io
  plural: policies
PolicySet:
  group: policy.open-cluster-management.io
  plural: policysets
Rollout:
  group: argoproj.io
  plural: rollouts
Subscription:
  group: apps.open-cluster-management.io
  plural: subscriptions
SubscriptionReport:
  group: apps.open-cluster-management.io
  plural: subscriptionreports
