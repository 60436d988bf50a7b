listen_host: 127.0.0.1  # 0.0.0.0, if Alertmanager is on another machine
listen_port: 5000
listen_token: change-me  # or set the variable, and pass -E listen_token
servicenow_url: https://servicenow.invalid
servicenow_username: fleetwire
servicenow_password: change-me
