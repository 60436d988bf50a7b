# Written by `make manifests`.
default: [apply, delete-own, patch]
further:
- clusterWide: false
  kind: ClusterDeployment.hive.openshift.io
  rule:
    apiGroups: [hive.openshift.io]
    resources: [clusterprovisions]
    verbs: [list]
  tasks: [diagnose]
- clusterWide: false
  kind: ClusterDeployment.hive.openshift.io
  rule:
    apiGroups: [hive.openshift.io]
    resources: [machinepools]
    verbs: [get, list, patch]
  tasks: [retry-provision]
- clusterWide: false
  kind: ClusterDeployment.hive.openshift.io
  rule:
    apiGroups: [hive.openshift.io]
    resources: [syncsets]
    verbs: [get, list, patch]
  tasks: [retry-provision]
- clusterWide: false
  kind: ClusterDeployment.hive.openshift.io
  rule:
    apiGroups: ['']
    resources: [secrets]
    verbs: [get, patch]
  tasks: [retry-provision]
- clusterWide: false
  kind: ClusterDeployment.hive.openshift.io
  rule:
    apiGroups: ['']
    resources: [configmaps]
    verbs: [get, patch]
  tasks: [retry-provision]
- clusterWide: false
  kind: ClusterDeployment.hive.openshift.io
  rule:
    apiGroups: [hive.openshift.io]
    resources: [machinepools]
    verbs: [delete]
  tasks: [retry-provision]
- clusterWide: false
  kind: ClusterDeployment.hive.openshift.io
  rule:
    apiGroups: [hive.openshift.io]
    resources: [syncsets]
    verbs: [delete]
  tasks: [retry-provision]
- clusterWide: false
  kind: ClusterDeployment.hive.openshift.io
  rule:
    apiGroups: ['']
    resources: [secrets]
    verbs: [delete]
  tasks: [retry-provision]
- clusterWide: false
  kind: ClusterDeployment.hive.openshift.io
  rule:
    apiGroups: ['']
    resources: [configmaps]
    verbs: [delete]
  tasks: [retry-provision]
- clusterWide: false
  kind: ClusterDeployment.hive.openshift.io
  rule:
    apiGroups: [hive.openshift.io]
    resources: [clusterdeployments/finalizers]
    verbs: [update]
  tasks: [retry-provision]
- clusterWide: true
  kind: ClusterDeployment.hive.openshift.io
  rule:
    apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclustersets/join]
    verbs: [create]
  tasks: [apply, retry-provision]
- clusterWide: true
  kind: ManagedCluster.cluster.open-cluster-management.io
  rule:
    apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclustersets/join]
    verbs: [create]
  tasks: [apply, patch]
- clusterWide: true
  kind: ManagedCluster.cluster.open-cluster-management.io
  rule:
    apiGroups: [register.open-cluster-management.io]
    resources: [managedclusters/accept]
    verbs: [update]
  tasks: [apply, patch]
- clusterWide: true
  kind: ManagedClusterSetBinding.cluster.open-cluster-management.io
  rule:
    apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclustersets/bind]
    verbs: [create]
  tasks: [apply]
- clusterWide: false
  kind: ManifestWork.work.open-cluster-management.io
  rule:
    apiGroups: [work.open-cluster-management.io]
    resources: [manifestworks]
    verbs: [execute-as]
  tasks: [apply, patch]
- clusterWide: true
  kind: Namespace
  rule:
    apiGroups: [hive.openshift.io]
    resources: [clusterdeployments]
    verbs: [list]
  tasks: [delete-own, delete-any]
- clusterWide: true
  kind: Namespace
  rule:
    apiGroups: [hive.openshift.io]
    resources: [clusterpools]
    verbs: [list]
  tasks: [delete-own, delete-any]
- clusterWide: true
  kind: Namespace
  rule:
    apiGroups: [hive.openshift.io]
    resources: [clusterclaims]
    verbs: [list]
  tasks: [delete-own, delete-any]
- clusterWide: true
  kind: Namespace
  rule:
    apiGroups: [hypershift.openshift.io]
    resources: [hostedclusters]
    verbs: [list]
  tasks: [delete-own, delete-any]
- clusterWide: true
  kind: Namespace
  rule:
    apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [list]
  tasks: [delete-own, delete-any]
onTheKind:
  apply: [get, create, patch]
  clean-up: [get, delete]
  delete-any: [get, delete]
  delete-own: [get, delete]
  diagnose: [get]
  patch: [get, patch]
  retry-provision: [get, create, delete]
