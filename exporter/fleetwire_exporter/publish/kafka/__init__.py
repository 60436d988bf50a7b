"""Talks to Kafka: the topics, reading the ledger, and publishing batches."""
