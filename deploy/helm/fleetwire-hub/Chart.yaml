apiVersion: v2
name: fleetwire-hub
description: Fleetwire's global hub and rule runners, on PostgreSQL
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
