"""Reads events from every hub."""
