"""The Avro schema of an event's body, derived from its model.

Three attributes of our own let a reader rebuild the JSON body from the writer's schema alone.
Other Avro readers ignore them.
"""

import json
from datetime import datetime
from enum import StrEnum
from functools import cache
from hashlib import sha256
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import AwareDatetime, BaseModel
from pydantic.fields import FieldInfo

NAMESPACE = "io.fleetwire"
JSON_TEXT = "fleetwire.json"
"""On a string: it holds JSON, of a shape that no schema fixes."""
OMIT_NULL = "fleetwire.omitNull"
"""On a field: JSON leaves it out when it is null."""
INLINE = "fleetwire.inline"
"""On a field: it holds those members of the JSON object that have no field of their own."""

_PLAIN = {str: "string", int: "long", float: "double", bool: "boolean"}
_TIME = {"type": "long", "logicalType": "timestamp-micros"}
_JSON = {"type": "string", JSON_TEXT: True}
_OTHER_FIELDS = {"name": "otherFields", "type": ["null", _JSON], "default": None, INLINE: True}


def avro_schema(model: type[BaseModel]) -> dict[str, Any]:
    return {"namespace": NAMESPACE, **_record(model, set())}


@cache
def schema_text(model: type[BaseModel]) -> str:
    return json.dumps(avro_schema(model), separators=(",", ":"))


def subject_of(model: type[BaseModel]) -> str:
    """The record's full name, as under Confluent's RecordNameStrategy."""
    return f"{NAMESPACE}.{model.__name__}"


@cache
def schema_uri(model: type[BaseModel]) -> str:
    """Names this very version of the schema, for the CloudEvents attribute `dataschema`."""
    return "urn:fleetwire:avro:" + sha256(schema_text(model).encode()).hexdigest()[:32]


def _record(model: type[BaseModel], defined: set[str]) -> dict[str, Any]:
    defined.add(model.__name__)
    fields = [_field(name, field, defined) for name, field in model.model_fields.items()]
    return {"type": "record", "name": model.__name__, "fields": [*fields, _OTHER_FIELDS]}


def _field(name: str, field: FieldInfo, defined: set[str]) -> dict[str, Any]:
    kind = _type(field.annotation, defined)
    written: dict[str, Any] = {"name": field.alias or name, "type": kind}
    if not field.is_required():
        default = field.get_default(call_default_factory=True)
        if default is not None and isinstance(kind, list):
            kind = written["type"] = kind[::-1]  # a default is of the union's first type
        as_text = default is not None and _JSON in (kind, isinstance(kind, list) and kind[0])
        written["default"] = json.dumps(default) if as_text else default
    if field.exclude_if and field.exclude_if(None):
        written[OMIT_NULL] = True
    return written


def _type(annotation: Any, defined: set[str]) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type(arguments[0], defined)
    if origin in (Union, UnionType) and NoneType in arguments:
        others = [each for each in arguments if each is not NoneType]
        return ["null", _type(others[0], defined) if len(others) == 1 else _JSON]
    if origin is Literal and all(isinstance(each, str) for each in arguments):
        return "string"
    if origin is list and arguments[0] is not Any:
        return {"type": "array", "items": _type(arguments[0], defined)}
    if origin is dict and arguments[1] is not Any:
        return {"type": "map", "values": _type(arguments[1], defined)}
    if annotation in (datetime, AwareDatetime):
        return _TIME
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        name = annotation.__name__
        return name if name in defined else _record(annotation, defined)
    if isinstance(annotation, type) and issubclass(annotation, StrEnum):
        return "string"  # a reader of an Avro enum fails on a word that it does not know
    return _PLAIN.get(annotation, _JSON)
