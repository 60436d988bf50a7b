- name: a new cluster is set up, also where the cloud is not known
  rulebook: day2.yml
  events:
    - body: &added
        reason: ClusterAdded
        leafHubName: hub-a
        clusterName: edge-1
        clusterId: 5f0c2a9e
        cloud: Amazon
        region: eu-west-1
        version: "4.10"
        object: {kind: ManagedCluster, name: edge-1, uid: 7c1d}
    - body: {<<: *added, clusterName: edge-2, cloud: null, region: null, version: null}
  fired:
    - {rule: A cluster is added, events: {m: 0}}
    - {rule: Its cloud has a storage class, events: {m: 0}}
    - {rule: A cluster is added, events: {m: 1}}

- name: a move and a retirement change only the record
  rulebook: day2.yml
  events:
    - body: {<<: *added, reason: ClusterMoved, leafHubName: hub-b, previousHub: hub-a}
    - body: {<<: *added, reason: ClusterRetired, leafHubName: hub-b}
  fired:
    - {rule: A cluster has moved, events: {m: 0}}
    - {rule: A cluster is retired, events: {m: 1}}

- name: what a single hub says of a cluster changes nothing
  rulebook: day2.yml
  events:
    - body: {<<: *added, reason: Imported}
    - body: {<<: *added, reason: Detached}
  fired: []
