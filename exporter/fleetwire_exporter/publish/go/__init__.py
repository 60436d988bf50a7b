"""`export --dialect globalhub`: stands in for an agent of the Go Multicluster Global Hub."""
