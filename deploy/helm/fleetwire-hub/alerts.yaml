groups:
  - name: fleetwire-hub
    rules:
      - alert: FleetwireGlobalHubDown
        expr: absent(up{namespace="NAMESPACE",service="SERVICE"} == 1)
        for: 5m
        # absent() of a comparison has no labels, so two releases' alerts would pass for one.
        labels: {severity: critical, namespace: "NAMESPACE", service: "SERVICE"}
        annotations:
          summary: No process of the global hub answers. Read its log, and run doctor.
      - alert: FleetwireHubStale
        expr: >-
          time() - max by (hub) (fleetwire_hub_last_seen_timestamp_seconds{namespace="NAMESPACE"}) > 120
          unless on (hub) fleetwire_hub_unreadable{namespace="NAMESPACE"} == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No heartbeat comes from {{ $labels.hub }}. Look at its exporter."
      - alert: FleetwireHubDegraded
        expr: max by (hub) (fleetwire_hub_degraded{namespace="NAMESPACE"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The exporter of {{ $labels.hub }} has a problem, which `get hubs` names."
      - alert: FleetwireHubOutOfSync
        expr: min by (hub) (fleetwire_hub_in_sync{namespace="NAMESPACE"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The rows of {{ $labels.hub }} differ from its ledger. See `dead-letters list`."
      - alert: FleetwireConsumerBehind
        expr: sum by (consumer) (fleetwire_consumer_lag_records{namespace="NAMESPACE"}) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer }} is behind Kafka. /readyz names any fault."
      - alert: FleetwirePartitionUnreadable
        expr: max by (topic) (fleetwire_consumer_unreadable{namespace="NAMESPACE"}) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "A partition of {{ $labels.topic }} has no leader that answers. Look at the brokers."
      - alert: FleetwireRecordsLost
        # A loss at a start is counted before the first scrape, so that the series is born above 0.
        expr: >-
          max by (consumer, topic) (
            increase(fleetwire_consumer_lost_records_total{namespace="NAMESPACE"}[1h]) > 0
            or fleetwire_consumer_lost_records_total{namespace="NAMESPACE"} > 0
            unless fleetwire_consumer_lost_records_total{namespace="NAMESPACE"} offset 1h
          )
        labels: {severity: critical}
        annotations:
          summary: "Retention removed records of {{ $labels.topic }} before {{ $labels.consumer }} read them."
      - alert: FleetwireLoopStuck
        expr: >-
          max by (service, loop) (
            fleetwire_loop_stalled_seconds{namespace="NAMESPACE",service=~"SERVICE(-rules-.+)?"}
          ) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "In {{ $labels.service }}, {{ $labels.loop }} is stuck. Look for locks in the database."
      - alert: FleetwireAlertsUnpublished
        expr: max(fleetwire_alerts_unpublished{namespace="NAMESPACE"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Alerts wait for Kafka. Run doctor.
      - alert: FleetwireAlertmanagerFailing
        expr: max by (alertmanager) (fleetwire_alertmanager_up{namespace="NAMESPACE"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The fleet's alerts do not reach {{ $labels.alertmanager }}. Read the global hub's log."
      - alert: FleetwireAccessFileBroken
        expr: max(fleetwire_access_file_broken{namespace="NAMESPACE"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The access file is refused, so an earlier one holds. Read the global hub's log.
      - alert: FleetwireFleetEventsUnpublished
        expr: max(fleetwire_fleet_events_unpublished{namespace="NAMESPACE"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Events of clusters that were added, moved or retired wait for Kafka. Run doctor.
      - alert: FleetwireRunnerDown
        expr: >-
          max by (service) (up{namespace="NAMESPACE",service=~"SERVICE-rules-.+"})
          unless max by (service) (fleetwire_rules_active{namespace="NAMESPACE"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No runner of {{ $labels.service }} is active. Read its log."
      - alert: FleetwireActionsFailed
        expr: max by (runner) (fleetwire_rules_failed_actions{namespace="NAMESPACE"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.runner }} gave actions up. See `actions list`, then retry or drop them."
