"""What every service shares: Kafka clients, logging, health, metrics and shutdown."""
