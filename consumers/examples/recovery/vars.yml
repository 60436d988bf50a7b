servicenow_url: https://servicenow.invalid
servicenow_username: fleetwire
servicenow_password: change-me  # or set the variable, and pass -E servicenow_password
clean_up: false  # true deletes the failed ClusterDeployment, and Hive then removes its cloud resources
