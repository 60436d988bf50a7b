servicenow_url: https://servicenow.invalid
servicenow_username: fleetwire
servicenow_password: change-me  # or set the variable, and pass -E servicenow_password
cmdb_data_source: Fleetwire  # a choice of cmdb_ci.discovery_source that you add
log_collector: logs.invalid  # takes Fluentd's forward protocol over TLS
