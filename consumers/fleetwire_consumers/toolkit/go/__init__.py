"""Reads what the agents of the Go Multicluster Global Hub send."""
