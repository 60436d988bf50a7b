"""`fleetwire demo`: simulated hubs and an embedded broker around the real services."""
