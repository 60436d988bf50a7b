"""Where a ruleset's events come from."""

from typing import Any

from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.sources.base import Source, short_name
from fleetwire_consumers.rules.sources.generated import GenericSource, RangeSource
from fleetwire_consumers.rules.sources.kafka import KafkaSource

_SOURCES: dict[str, type[Source]] = {
    "kafka": KafkaSource,
    "generic": GenericSource,
    "range": RangeSource,
}


def load_source(written: Document, variables: dict[str, Any]) -> Source:
    plugin, arguments = written.only_pair("source", beside=("name", "filters"))
    if short_name(plugin) not in _SOURCES:
        supported = "ansible.eda.kafka, eda.builtin.generic and eda.builtin.range"
        raise arguments.error(f"the source {plugin} is not supported; {supported} are", at_key=True)
    return _SOURCES[short_name(plugin)](plugin, written, variables)
