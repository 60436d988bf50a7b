"""Carries out what the global hub asks, and reports it through the ledger."""
