"""What unquoted text means. That depends on whose file it is."""

import json
import math
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import yaml

Scalar = str | int | float | bool | None

NULLS = ("", "~", "null", "Null", "NULL")
VAULT_HEADER = "$ANSIBLE_VAULT;"

# As in resolve.go of go-yaml v2, which kubectl reads with.
_GO_WORDS: dict[str, bool | float] = {
    spelling: meaning
    for meaning, words in (
        (True, "y yes true on"),
        (False, "n no false off"),
        (math.inf, ".inf +.inf"),
        (-math.inf, "-.inf"),
    )
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_GO_NANS = (".nan", ".NaN", ".NAN")
_GO_INTEGERS = (
    (re.compile(r"[-+]?0[xX][0-9a-fA-F]+"), 16),
    (re.compile(r"[-+]?0[oO]?[0-7]+"), 8),
    (re.compile(r"[-+]?0[bB][01]+"), 2),
    (re.compile(r"[-+]?[1-9][0-9]{0,19}|[-+]?0"), 10),
)
_GO_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_INT64 = range(-(2**63), 2**63)

_RESOLVER, _CONSTRUCTOR = yaml.resolver.Resolver(), yaml.constructor.SafeConstructor()
_PYYAML_TYPES: dict[str, Callable[[yaml.ScalarNode], Scalar]] = {
    "tag:yaml.org,2002:bool": _CONSTRUCTOR.construct_yaml_bool,
    "tag:yaml.org,2002:int": _CONSTRUCTOR.construct_yaml_int,
    "tag:yaml.org,2002:float": _CONSTRUCTOR.construct_yaml_float,
}


@dataclass(frozen=True)
class Dialect:
    value: Callable[[str], Scalar]
    key: Callable[[str], str]
    fraction: Callable[[str], Scalar]
    """Reads a JSON number that has a point or an exponent."""
    like_kubectl: bool = False
    """It takes what kubectl takes: a repeated key, any tag, and a `<<` that overrides."""


def is_vault_text(value: object) -> bool:
    """Whether it begins as what `ansible-vault` writes."""
    return isinstance(value, str) and value.lstrip().startswith(VAULT_HEADER)


def _go(text: str) -> Scalar:
    if text in _GO_WORDS:
        return _GO_WORDS[text]
    if text in _GO_NANS:
        return math.nan
    if not text.startswith(tuple("+-.0123456789")):
        return text
    # After a leading point, Go takes an underscore only between digits.
    digits = re.sub(r"(?<=\d)_(?=\d)" if text[0] == "." else "_", "", text)
    whole = re.sub(r"^0b([-+])", r"\g<1>0b", digits)
    for pattern, base in _GO_INTEGERS:
        if pattern.fullmatch(whole):
            number = int(whole, base)
            if number in _INT64 or (whole[0].isdigit() and number < 2**64):
                return number
    return float(digits) if _GO_FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


def _through_json(value: Scalar) -> Scalar:
    """Go writes 1e3 as 1000, and reads back as a float what 64 bits cannot hold."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return int(Decimal(repr(value)))
    return float(value) if isinstance(value, int) and value not in _INT64 else value


def _go_key(text: str) -> str:
    value = _go(text)
    if not isinstance(value, float):
        return _json_key(value)
    if math.isnan(value):
        return ".nan"
    # The fewest digits that tell it from any other 32-bit float.
    for digits in range(9):
        with suppress(OverflowError):
            shortest = f"{_single(value):.{digits}e}"
            if math.isfinite(_single(value)) and _single(float(shortest)) == _single(value):
                exponent = int(shortest.partition("e")[2])
                return f"{Decimal(shortest):f}" if -4 <= exponent < 6 else shortest
    return ".inf" if value > 0 else "-.inf"


def _single(value: float) -> float:
    return float(struct.unpack("<f", struct.pack("<f", value))[0])


def _pyyaml(text: str) -> Scalar:
    if ":" in text:  # base 60, which makes a number of a MAC address or a time of day
        return text
    tag = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    if tag in _PYYAML_TYPES:
        with suppress(ValueError):  # no digits, as in 0x_, or more than Python will print
            value = _PYYAML_TYPES[tag](yaml.ScalarNode(tag, text))
            str(value)
            return value
    return text


def _json_key(value: Scalar) -> str:
    return value if isinstance(value, str) else json.dumps(value)


KUBERNETES = Dialect(
    value=lambda text: _through_json(_go(text)),
    key=_go_key,
    fraction=lambda text: _through_json(float(text)),
    like_kubectl=True,
)
"""Manifests, patches and kubeconfigs."""

ANSIBLE = Dialect(value=_pyyaml, key=lambda text: _json_key(_pyyaml(text)), fraction=float)
"""Rulebooks, variables and test cases: as PyYAML, but a date, `12:30` and `=` are text."""

AS_TYPED = Dialect(value=str, key=str, fraction=str)
"""Settings, which the flag that takes them reads."""
