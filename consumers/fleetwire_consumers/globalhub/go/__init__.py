"""Keeps the hubs that speak the dialect of the Go Multicluster Global Hub beside ours."""
