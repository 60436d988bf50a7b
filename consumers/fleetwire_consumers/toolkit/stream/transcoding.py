"""Turns Avro records into JSON ones as they arrive, so that every reader knows one format."""

from dataclasses import replace

from fleetwire_consumers.toolkit.records import Record
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_runtime.schema_registry import SchemaRegistry
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.formats import avro_as_json


class Transcoder:
    def __init__(self, kafka: KafkaSettings) -> None:
        self._registry = SchemaRegistry(kafka.registry)

    def as_json(self, records: list[Record]) -> list[Record]:
        """Raises `Unavailable` while a registry that is needed cannot be asked."""
        return [it if it.routine else self._one(it) for it in records]

    def _one(self, record: Record) -> Record:
        try:
            found = avro_as_json(record.headers, record.value, self._registry.schema)
        except Malformed as error:
            return replace(record, defect=str(error))
        if found is None:
            return record
        headers, value = found
        return replace(record, headers=headers, value=value, defect=None)  # a dead letter has one
