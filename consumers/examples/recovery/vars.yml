servicenow_url: https://servicenow.invalid
servicenow_username: fleetwire
servicenow_password: change-me  # or set the variable, and pass -E servicenow_password
clean_up: false  # true deletes the failed ClusterDeployment, and Hive then removes its cloud resources
retry_install: false  # true deletes it too, and makes it again with these changes
retry_changes:
  spec:
    installAttemptsLimit: 2
max_retries: 2  # after these, the clean-up follows if it is on
