"""Reads the hubs' topics into the tables."""
