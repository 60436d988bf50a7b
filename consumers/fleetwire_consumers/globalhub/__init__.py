"""Aggregates every hub into one database, and answers questions from it."""
