apiVersion: 1
providers:
  - name: Fleetwire
    folder: Fleetwire
    type: file
    options:
      path: /var/lib/grafana/dashboards/fleetwire
