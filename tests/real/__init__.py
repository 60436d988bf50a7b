"""Fleetwire with the real programs that users run beside it."""
