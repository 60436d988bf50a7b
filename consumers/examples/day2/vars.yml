servicenow_url: https://servicenow.invalid
servicenow_username: fleetwire
servicenow_password: change-me  # or set the variable, and pass -E servicenow_password
cmdb_data_source: Fleetwire  # a choice of cmdb_ci.discovery_source that you add
log_collector: logs.invalid  # takes Fluentd's forward protocol over TLS
storage_by_cloud:
  Amazon: {provisioner: ebs.csi.aws.com, parameters: {type: gp3, encrypted: "true"}}
  Azure: {provisioner: disk.csi.azure.com, parameters: {skuName: Premium_LRS}}
  Google: {provisioner: pd.csi.storage.gke.io, parameters: {type: pd-balanced}}
  OpenStack: {provisioner: cinder.csi.openstack.org, parameters: {}}
  VSphere: {provisioner: csi.vsphere.vmware.com, parameters: {}}
