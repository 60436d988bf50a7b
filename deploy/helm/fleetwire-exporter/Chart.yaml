apiVersion: v2
name: fleetwire-exporter
description: Publishes an Open Cluster Management hub's transitions to Kafka, or over HTTP
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
