alertmanager_url: http://alertmanager.invalid:9093
