"""The kinds that make up a cluster's life: its ManagedCluster, and what installs it."""
