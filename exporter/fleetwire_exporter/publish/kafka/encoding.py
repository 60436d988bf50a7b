"""Settles how events are written, with the schema registry if there is one."""

from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.schema_registry import SchemaRegistry
from fleetwire_schemas.avro_schema import schema_text, subject_of
from fleetwire_schemas.catalog import HUB_EVENTS
from fleetwire_schemas.formats import BodyFormat, Encoding


def prepare_encoding(settings: ExportSettings) -> Encoding:
    """Every type is registered now, so that a running exporter never waits for the registry."""
    if settings.format is BodyFormat.JSON or not settings.kafka.registry():
        return Encoding(settings.format, settings.mode)
    registry = SchemaRegistry(settings.kafka.registry)
    ids = {
        model: registry.register(subject_of(model), schema_text(model))
        for model in HUB_EVENTS.models
    }
    return Encoding(settings.format, settings.mode, ids)
