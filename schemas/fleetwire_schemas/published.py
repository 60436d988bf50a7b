"""The published schemas: JSON Schema and Avro for each event, and AsyncAPI for each topic."""

import inspect
from typing import Any

import msgspec
from pydantic.json_schema import GenerateJsonSchema

from fleetwire_schemas.avro_schema import avro_schema
from fleetwire_schemas.catalog import PUBLIC_TOPICS, event_models
from fleetwire_schemas.cloudevent import JSON
from fleetwire_schemas.events import EventBody
from fleetwire_schemas.tasks import TASK_TYPE, Action, Task
from fleetwire_schemas.topics import DEFAULT_TOPICS

FOLDERS = ("json", "avro", "asyncapi")

# The one that AsyncAPI tools and schema registries all read.
_DRAFT = {"$schema": "http://json-schema.org/draft-07/schema#"}

Document = dict[str, Any]


def documents() -> dict[str, Document]:
    """By path, below the folder `schemas`."""
    found = {"asyncapi/tasks.json": _tasks_topic(), "json/Task.json": _task_schema()}
    for name, address, description, models in PUBLIC_TOPICS:
        messages = {model.__name__: _event_message(model) for model in models}
        found[f"asyncapi/{name}.json"] = _asyncapi(name, address, description, messages, "send")
    for model in event_models():
        found[f"json/{model.__name__}.json"] = json_schema(model)
        found[f"avro/{model.__name__}.avsc"] = avro_schema(model)
    return found


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(model: type[EventBody]) -> Document:
    return _DRAFT | model.model_json_schema(schema_generator=_Untitled)


def _task_schema() -> Document:
    definitions = msgspec.json.schema(Task)["$defs"]
    # No closed set: an agent answers an action that it does not know with a refusal.
    definitions["Action"] = {"type": "string", "description": f"One of {', '.join(Action)}."}
    return {**_DRAFT, **definitions.pop("Task"), "$defs": definitions}


def _tasks_topic() -> Document:
    about = "What one hub's agent is asked to do. The key names the object, or a one-off task."
    message = _message("Task", TASK_TYPE, "A task.", "Who sent it.", "The hub's name.")
    return _asyncapi("tasks", DEFAULT_TOPICS.tasks("{hub}"), about, {"Task": message}, "receive")


def _asyncapi(name: str, address: str, about: str, messages: Document, action: str) -> Document:
    channel: Document = {"address": address, "description": about, "messages": messages}
    if "{hub}" in address:
        channel["parameters"] = {"hub": {"description": "The hub's name: a DNS label."}}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": f"Fleetwire {name}",
            "version": "1",
            "description": "CloudEvents 1.0 on Kafka, in the default form: binary mode and JSON.",
            "license": {"name": "Apache-2.0"},
        },
        "defaultContentType": JSON,
        "channels": {name: channel},
        "operations": {action: {"action": action, "channel": {"$ref": f"#/channels/{name}"}}},
    }


def _event_message(model: type[EventBody]) -> Document:
    about = inspect.getdoc(model) or ""
    return _message(model.__name__, model.event_type, about, "The hub's name.", "The record's key.")


def _message(name: str, event_type: str, about: str, source: str, subject: str) -> Document:
    always = {
        "ce_specversion": {"const": "1.0"},
        "ce_id": {"description": "With ce_source, it names one occurrence."},
        "ce_source": {"description": source},
        "ce_type": {"const": event_type},
        "ce_time": {"format": "date-time"},
        "content-type": {"const": JSON},
    }
    headers = always | {"ce_subject": {"description": subject}}
    return {
        "name": event_type,
        "description": about,
        "headers": {
            "type": "object",
            "required": list(always),
            "properties": {header: {"type": "string", **more} for header, more in headers.items()},
        },
        "payload": {"$ref": f"../json/{name}.json"},
        "bindings": {"kafka": {"key": {"type": "string"}}},
    }
