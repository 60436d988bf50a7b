"""Writes YAML that we, kubectl and Ansible all read back the same."""

import yaml

from fleetwire_runtime.documents.dialects import KUBERNETES
from fleetwire_runtime.documents.invisible import UNSEEN
from fleetwire_runtime.documents.nodes import TEXT


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """PyYAML quotes only what it would misread itself, and so not `y` or `1e3`."""


def _text(_: object, text: str) -> yaml.ScalarNode:
    is_safe = isinstance(KUBERNETES.value(text), str) and not UNSEEN.search(text)
    return yaml.ScalarNode(TEXT, text, style=None if is_safe else "'")


_Dumper.add_representer(str, _text)


def to_yaml(value: object) -> str:
    """`value` is what JSON can hold."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
