"""Knows a cluster across hubs: `stays` has it on one, and `fleet_cluster` puts those together."""
