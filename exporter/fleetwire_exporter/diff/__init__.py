"""Compares what the hub says with the ledger, and gives events and new state. No I/O."""
