"""Kafka clients and their security."""

from fleetwire_runtime.kafka.connection import Connection, error_of
from fleetwire_runtime.kafka.settings import KafkaSettings

__all__ = ["Connection", "KafkaSettings", "error_of"]
