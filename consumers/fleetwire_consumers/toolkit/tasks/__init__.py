"""Makes tasks from manifests, sends them to hubs, and waits for their results."""
