"""Keeps each Alertmanager in step with the alerts. Routing and paging stay its own."""
