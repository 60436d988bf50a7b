"""Commits batches to a `Sink`: our topics in `kafka/`, or a Go agent's in `go/`."""
