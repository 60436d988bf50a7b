groups:
  - name: fleetwire-exporter
    rules:
      - alert: FleetwireExporterDown
        expr: absent(fleetwire_exporter_publishing{namespace="NAMESPACE",service="SERVICE"} == 1)
        for: 2m
        # absent() of a comparison has no labels, so two releases' alerts would pass for one.
        labels: {severity: critical, namespace: "NAMESPACE", service: "SERVICE"}
        annotations:
          summary: No exporter publishes this hub. Read its log, and run doctor.
      - alert: FleetwireExporterPaused
        # A leader that has gone on standby keeps its last readings.
        expr: >-
          fleetwire_exporter_paused{namespace="NAMESPACE",service="SERVICE"} == 1
          and on (instance) fleetwire_exporter_publishing == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.hub }} looks restored from a backup. Export once with --rebaseline or --accept-deletes."
      - alert: FleetwireWatchFailing
        expr: >-
          fleetwire_exporter_watch_healthy{namespace="NAMESPACE",service="SERVICE"} == 0
          and on (instance) fleetwire_exporter_publishing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} cannot be watched on {{ $labels.hub }}. /readyz names the cause."
      - alert: FleetwireKafkaFailing
        expr: increase(fleetwire_exporter_retries_total{namespace="NAMESPACE",service="SERVICE",source="kafka"}[3m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.hub }} cannot write to Kafka. Its changes wait."
      - alert: FleetwireReceiverFailing
        expr: increase(fleetwire_exporter_retries_total{namespace="NAMESPACE",service="SERVICE",source="receiver"}[3m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.hub }} cannot deliver to its receiver. Its events wait in the ledger."
      - alert: FleetwireEventsRefused
        expr: fleetwire_exporter_dead_letters{namespace="NAMESPACE",service="SERVICE"} > 0
        labels: {severity: warning}
        annotations:
          summary: "The receiver has refused events of {{ $labels.hub }}. Replay or drop its dead letters."
      - alert: FleetwireLedgerLost
        # The series begins at 1, where increase() would see nothing.
        expr: >-
          fleetwire_exporter_baselines_total{namespace="NAMESPACE",service="SERVICE",cause=~"lost|contradicted"}
          unless fleetwire_exporter_baselines_total == fleetwire_exporter_baselines_total offset 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.hub }} took a new baseline, and may have missed events. Find what changed its state topic."
