"""Turns nodes into what JSON can hold."""

import base64
from typing import Any

import yaml

from fleetwire_runtime.documents.dialects import ANSIBLE, Scalar, is_vault_text
from fleetwire_runtime.documents.nodes import MERGE, NULL, STANDARD, UNTAGGED
from fleetwire_runtime.documents.source import Source

_TYPES = {
    STANDARD + "bool": (bool,),
    STANDARD + "int": (int,),
    STANDARD + "float": (int, float),
}


def value_of(node: yaml.Node, source: Source) -> Any:
    if not (node.tag in (UNTAGGED, "!") or node.tag.startswith(STANDARD)):
        _unknown_tag(node, source)
    if isinstance(node, yaml.MappingNode):
        return _mapping(node, source)
    if isinstance(node, yaml.SequenceNode):
        return [value_of(each, source) for each in node.value]
    return _scalar(node, source)


def repeated(key: str) -> str:
    return f"the key {key[:60]!r} is given twice, with different values"


def _unknown_tag(node: yaml.Node, source: Source) -> None:
    if node.tag != "!vault":
        source.doubt(f"{source.place_of(node)}: a ! begins a tag; put text that has one in quotes")
    elif source.dialect is not ANSIBLE:
        raise source.invalid(node, "!vault is only for rulebooks and their variables")
    elif not is_vault_text(node.value):
        raise source.invalid(node, "!vault takes the text that ansible-vault encrypt_string prints")


def _scalar(node: yaml.Node, source: Source) -> Scalar:
    if node.tag == UNTAGGED:
        return source.dialect.value(node.value)
    if node.tag == NULL:
        return None
    if node.tag in _TYPES:
        if type(value := source.dialect.value(node.value)) not in _TYPES[node.tag]:
            raise source.invalid(node, "this value does not fit its tag")
        return value
    if node.tag == STANDARD + "binary":
        try:
            return base64.b64decode(node.value).decode(errors="replace")
        except ValueError:
            raise source.invalid(node, "this value is not base64") from None
    return str(node.value)


def _mapping(node: yaml.Node, source: Source) -> dict[str, Any]:
    found: dict[str, Any] = {}
    written: set[str] = set()
    for key_node, value_node in node.value:
        if key_node.tag == MERGE:
            merged = _merged(value_node, source)
            overrides = merged.keys() if source.dialect.like_kubectl else merged.keys() - written
            found |= {key: each for key, each in merged.items() if key in overrides}
            continue
        key, value = _key(key_node, source), value_of(value_node, source)
        if key in written and found[key] != value:
            source.doubt(f"{source.place_of(key_node)}: {repeated(key)}")
        written.add(key)
        found[key] = value
    return found


def _merged(node: yaml.Node, source: Source) -> dict[str, Any]:
    """Of several maps, the earlier wins."""
    maps = node.value if isinstance(node, yaml.SequenceNode) else [node]
    if not all(isinstance(each, yaml.MappingNode) for each in maps):
        raise source.invalid(node, "<< takes a map, or a list of maps")
    return {key: value for each in maps[::-1] for key, value in _mapping(each, source).items()}


def _key(node: yaml.Node, source: Source) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise source.invalid(node, "a key must be text; put a value that begins with {{ in quotes")
    if node.tag == NULL and source.dialect.like_kubectl:
        raise source.invalid(node, "a key cannot be null; put it in quotes")
    if node.tag == UNTAGGED or node.tag in _TYPES:
        return source.dialect.key(node.value)
    return "null" if node.tag == NULL else str(value_of(node, source))
