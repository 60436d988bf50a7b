"""Reads a rulebook, refuses what cannot run, and warns of what will not do what it seems to."""
