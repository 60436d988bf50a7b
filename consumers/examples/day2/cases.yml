- name: an import is set up, also where the cloud is not known
  rulebook: day2.yml
  events:
    - body: &imported
        reason: Imported
        leafHubName: hub-a
        clusterName: edge-1
        clusterId: 5f0c2a9e
        cloud: Amazon
        region: eu-west-1
        version: "4.10"
        object: {kind: ManagedCluster, name: edge-1, uid: 7c1d}
    - body: {<<: *imported, clusterName: edge-2, cloud: null, region: null, version: null}
  fired:
    - {rule: A cluster is imported, events: {m: 0}}
    - {rule: Its cloud has a storage class, events: {m: 0}}
    - {rule: A cluster is imported, events: {m: 1}}

- name: a cluster that comes back, or fails to join, is left alone
  rulebook: day2.yml
  events:
    - body: {<<: *imported, reason: Available}
    - body: {<<: *imported, reason: ImportFailed}
  fired: []
