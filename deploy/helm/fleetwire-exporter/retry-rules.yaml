# What tasks.retryIn grants in each namespace, beside the rights on ClusterDeployments.
- {apiGroups: [hive.openshift.io], resources: [clusterprovisions], verbs: [list]}
- {apiGroups: [hive.openshift.io], resources: [machinepools, syncsets], verbs: [get, list, patch]}
- {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, patch]}
