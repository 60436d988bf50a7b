"""Watches one hub and publishes its transitions: watch, reduce, diff, publish."""
