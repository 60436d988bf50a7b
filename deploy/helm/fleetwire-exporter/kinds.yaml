# Written by `make manifests`.
AgentClusterInstall:
  group: extensions.hive.openshift.io
  inGoDialect: true
  plural: agentclusterinstalls
Application:
  group: argoproj.io
  plural: applications
Cluster:
  group: cluster.x-k8s.io
  inGoDialect: true
  plural: clusters
ClusterCurator:
  group: cluster.open-cluster-management.io
  plural: clustercurators
ClusterDeployment:
  group: hive.openshift.io
  inGoDialect: true
  plural: clusterdeployments
ClusterGroupUpgrade:
  group: ran.openshift.io
  inGoDialect: true
  plural: clustergroupupgrades
ClusterInstance:
  group: siteconfig.open-cluster-management.io
  inGoDialect: true
  plural: clusterinstances
ClusterProvision:
  group: hive.openshift.io
  inGoDialect: true
  plural: clusterprovisions
HostedCluster:
  group: hypershift.openshift.io
  inGoDialect: true
  plural: hostedclusters
ManagedCluster:
  group: cluster.open-cluster-management.io
  inGoDialect: true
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
  inGoDialect: true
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
