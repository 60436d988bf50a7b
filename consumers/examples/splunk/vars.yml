splunk_url: https://splunk.invalid:8088
splunk_index: main
splunk_token: change-me  # or set the variable splunk_token, and pass -E splunk_token
