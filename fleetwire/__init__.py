"""Fleetwire: what happens on your hubs, as CloudEvents on Kafka."""
