"""The published schemas: JSON Schema and Avro for each event, and AsyncAPI for each topic."""

import inspect
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from fleetwire_schemas.avro_schema import avro_schema
from fleetwire_schemas.catalog import PUBLIC_TOPICS, PublicTopic, event_models
from fleetwire_schemas.cloudevent import JSON
from fleetwire_schemas.events import EventBody

FOLDERS = ("json", "avro", "asyncapi")


def documents() -> dict[str, dict[str, Any]]:
    """By path, below the folder `schemas`."""
    found = {f"asyncapi/{topic.name}.json": _asyncapi(topic) for topic in PUBLIC_TOPICS}
    for model in event_models():
        found[f"json/{model.__name__}.json"] = json_schema(model)
        found[f"avro/{model.__name__}.avsc"] = avro_schema(model)
    return found


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(model: type[EventBody]) -> dict[str, Any]:
    """In draft 7, which AsyncAPI tools and schema registries all read."""
    schema = model.model_json_schema(schema_generator=_Untitled)
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema}


def _asyncapi(topic: PublicTopic) -> dict[str, Any]:
    channel: dict[str, Any] = {
        "address": topic.address,
        "description": topic.description,
        "messages": {model.__name__: _message(model) for model in topic.models},
    }
    if "{hub}" in topic.address:
        channel["parameters"] = {"hub": {"description": "The hub's name: a DNS label."}}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": f"Fleetwire {topic.name}",
            "version": "1",
            "description": "CloudEvents 1.0 on Kafka, in the default form: binary mode and JSON.",
            "license": {"name": "Apache-2.0"},
        },
        "defaultContentType": JSON,
        "channels": {topic.name: channel},
        "operations": {
            "publish": {"action": "send", "channel": {"$ref": f"#/channels/{topic.name}"}}
        },
    }


def _message(model: type[EventBody]) -> dict[str, Any]:
    always = {
        "ce_specversion": {"const": "1.0"},
        "ce_id": {"description": "With ce_source, it names one occurrence."},
        "ce_source": {"description": "The hub's name."},
        "ce_type": {"const": model.event_type},
        "ce_time": {"format": "date-time"},
        "content-type": {"const": JSON},
    }
    headers = always | {"ce_subject": {"description": "The record's key."}}
    return {
        "name": model.event_type,
        "description": inspect.getdoc(model),
        "headers": {
            "type": "object",
            "required": list(always),
            "properties": {name: {"type": "string", **more} for name, more in headers.items()},
        },
        "payload": {"$ref": f"../json/{model.__name__}.json"},
        "bindings": {"kafka": {"key": {"type": "string"}}},
    }
