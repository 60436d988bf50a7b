"""Reads the rulebook's sources, and brings their events to the engine."""
