"""Makes the source that an entry of `sources:` names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.sources.base import EventSource
from fleetwire_consumers.rules.rulebook.sources.generated import GenericSource, RangeSource
from fleetwire_consumers.rules.rulebook.sources.http import AlertmanagerSource, WebhookSource
from fleetwire_consumers.rules.rulebook.sources.kafka import KafkaSource
from fleetwire_consumers.rules.rulebook.sources.lookup import PluginFolders, look_up
from fleetwire_consumers.rules.rulebook.sources.plugin import PluginSource
from fleetwire_runtime.errors import Failure

_BUILT_IN: dict[str, type[EventSource]] = {
    "kafka": KafkaSource,
    "webhook": WebhookSource,
    "alertmanager": AlertmanagerSource,
    "generic": GenericSource,
    "range": RangeSource,
}


def load_source(
    written: Document,
    variables: dict[str, Any],
    folders: PluginFolders,
    warn: Callable[[str], None],
) -> EventSource:
    beside = ("name", "filters")
    # Any other value may be a token that is not indented enough, and the peer refuses it too.
    are_sources = isinstance(written.data, dict) and all(
        key in beside or isinstance(value, dict | None) for key, value in written.data.items()
    )
    plugin, arguments = written.only_pair("source", beside, warn if are_sources else None)
    found: str | Path | Failure
    try:
        found = look_up("source", plugin, folders.sources, _BUILT_IN)
    except Failure as failure:
        found = arguments.error(str(failure), at_key=True)
    if isinstance(found, str):
        return _BUILT_IN[found](plugin, written, variables, folders)
    return PluginSource(plugin, written, variables, folders, found)
