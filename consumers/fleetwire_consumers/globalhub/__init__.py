"""Aggregates every hub into one database, and answers queries on it."""
