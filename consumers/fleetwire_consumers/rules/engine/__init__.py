"""Matches events to rules. It does no I/O and reads no clock, so a test can drive it."""
