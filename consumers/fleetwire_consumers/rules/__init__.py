"""Runs ansible-rulebook files on the stream."""
