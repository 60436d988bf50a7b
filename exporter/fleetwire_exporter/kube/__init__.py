"""Talks to the hub: credentials, lists, watches and the lease."""
