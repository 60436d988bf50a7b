servicenow_url: https://servicenow.invalid
servicenow_username: fleetwire
servicenow_password: change-me  # or set the variable, and pass -E servicenow_password
