"""Maps between a JSON body and the values of an Avro schema, going by the schema alone."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from fleetwire_schemas.avro_schema import INLINE, JSON_TEXT, OMIT_NULL

MAX_DEPTH = 10
MAX_NAME_CHARS = 64

_PRIMITIVES = ("boolean", "int", "long", "float", "double", "bytes", "string")

Convert = Callable[[Any], Any]


def _same(value: Any) -> Any:
    return value


class Mapping(NamedTuple):
    to_avro: Convert = _same
    to_json: Convert = _same
    depth: int = 1


def mapping_of(schema: Any) -> Mapping:
    """Raises ValueError for a schema under which a few bytes could take without end to read.

    That is one with recursion, deep nesting, long names, decimals or a value that takes no bytes.
    """
    return _mapping(schema, {})


def _mapping(schema: Any, named: dict[str, Mapping]) -> Mapping:
    match schema:
        case str() if schema in _PRIMITIVES:
            mapping = Mapping()
        case str() if schema.rpartition(".")[2] in named:
            mapping = named[schema.rpartition(".")[2]]
        case [*branches]:
            mapping = _union([_mapping(each, named) for each in branches if each != "null"])
        case {"type": "record", "name": str(name), "fields": [_, *_] as fields}:
            mapping = _define(name, _record(fields, named), named)
        case {"type": "enum", "name": str(name)}:
            mapping = _define(name, Mapping(), named)
        case {"type": "array", "items": items}:
            mapping = _array(_mapping(items, named))
        case {"type": "map", "values": values}:
            mapping = _map(_mapping(values, named))
        case {"type": "string"} if schema.get(JSON_TEXT):
            mapping = Mapping(_json_text, msgspec.json.decode)
        case {"type": "long", "logicalType": "timestamp-micros"}:
            mapping = Mapping(to_avro=datetime.fromisoformat)
        case {"type": str(kind)} if kind in _PRIMITIVES and schema.get("logicalType") != "decimal":
            mapping = Mapping()
        case _:
            raise ValueError(f"the type {str(schema)[:60]!r} is recursive, empty or unknown")
    if mapping.depth > MAX_DEPTH:
        raise ValueError(f"it is nested deeper than {MAX_DEPTH} levels")
    return mapping


def _define(name: str, mapping: Mapping, named: dict[str, Mapping]) -> Mapping:
    short = name.rpartition(".")[2]
    if short in named:  # in another namespace, which could hide a recursion
        raise ValueError(f"two types are called {short[:60]!r}")
    named[short] = mapping
    return mapping


def _json_text(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _union(branches: list[Mapping]) -> Mapping:
    if len(branches) != 1:
        return Mapping(depth=1 + max((each.depth for each in branches), default=0))
    [only] = branches
    return Mapping(
        lambda value: None if value is None else only.to_avro(value),
        lambda value: None if value is None else only.to_json(value),
        only.depth + 1,
    )


def _array(item: Mapping) -> Mapping:
    return Mapping(
        lambda items: [item.to_avro(each) for each in items],
        lambda items: [item.to_json(each) for each in items],
        item.depth + 1,
    )


def _map(entry: Mapping) -> Mapping:
    return Mapping(
        lambda entries: {key: entry.to_avro(each) for key, each in entries.items()},
        lambda entries: {key: entry.to_json(each) for key, each in entries.items()},
        entry.depth + 1,
    )


def _record(fields: list[dict[str, Any]], named: dict[str, Mapping]) -> Mapping:
    members = {field["name"]: _mapping(field["type"], named) for field in fields}
    if len(members) < len(fields) or max(map(len, members)) > MAX_NAME_CHARS:
        raise ValueError(f"a field's name is repeated, or longer than {MAX_NAME_CHARS} characters")
    omitted = {field["name"] for field in fields if field.get(OMIT_NULL)}
    inline = next((field["name"] for field in fields if field.get(INLINE)), None)

    def to_avro(body: dict[str, Any]) -> dict[str, Any]:
        others = {name: body[name] for name in body if name not in members or name == inline}
        whole: dict[Any, Any] = {**body, inline: others or None}
        return {name: member.to_avro(whole.get(name)) for name, member in members.items()}

    def to_json(record: dict[str, Any]) -> dict[str, Any]:
        body = {
            name: member.to_json(record[name])
            for name, member in members.items()
            if record[name] is not None or name not in omitted
        }
        others: dict[str, Any] = body.pop(inline, None) or {}
        return body | others

    return Mapping(to_avro, to_json, 1 + max(member.depth for member in members.values()))
