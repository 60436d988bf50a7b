"""Commits batches to a sink: our topics in `kafka/`, or a Go agent's in `go/`."""
