"""The wire format of the Go Multicluster Global Hub. No I/O."""
