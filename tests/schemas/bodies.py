"""Arbitrary bodies of every event type, drawn from the models' own annotations."""

from datetime import UTC
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from hypothesis import strategies as st
from pydantic import AwareDatetime, BaseModel

TEXT = st.text(max_size=8)
LONGS = st.integers(-(2**63), 2**63 - 1)
JSON = st.recursive(
    st.none() | st.booleans() | LONGS | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
_PLAIN = {str: TEXT, int: LONGS, Any: JSON, AwareDatetime: st.datetimes(timezones=st.just(UTC))}
_UNNAMED = st.dictionaries(st.sampled_from(["trimmed", "otherFields", "集群"]), JSON, max_size=2)


def bodies(model):
    fields = {name: values(field.annotation) for name, field in model.model_fields.items()}
    needed = {name: fields.pop(name) for name, of in model.model_fields.items() if of.is_required()}
    named = st.fixed_dictionaries(needed, optional=fields)
    return st.builds(lambda known, more: model(**known, **more), named, _UNNAMED)


def values(annotation):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return values(arguments[0])
    if origin in (Union, UnionType):
        return st.one_of(*map(values, arguments))
    if origin is list:
        return st.lists(values(arguments[0]), max_size=2)
    if origin is dict:
        return st.dictionaries(TEXT, values(arguments[1]), max_size=2)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return bodies(annotation)
    return _PLAIN[annotation] if annotation in _PLAIN else st.from_type(annotation)
