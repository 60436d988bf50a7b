"""What every source does to its events: the filters, then `meta`."""

from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from fleetwire_consumers.rules.rulebook.document import HOW_TO_SET, Document, Model, StillEncrypted
from fleetwire_consumers.rules.rulebook.schema import Keys, given
from fleetwire_consumers.rules.rulebook.sources.arguments import unknown_keys
from fleetwire_consumers.rules.rulebook.sources.filters import FILTERS, PLUGIN, Event, EventFilter
from fleetwire_consumers.rules.rulebook.sources.lookup import PluginFolders, look_up
from fleetwire_consumers.rules.rulebook.sources.meta import with_meta
from fleetwire_consumers.rules.rulebook.sources.plugin_filter import PluginFilter
from fleetwire_consumers.rules.templating.templates import TemplateError, names_needed, templates_in
from fleetwire_runtime.errors import Failure


class EventSource:
    """Its arguments are rendered only when it is opened, so a check or a test needs no secret."""

    keys: ClassVar[type[Keys] | None] = None
    """Its arguments. Any other gets a warning; with None, all are passed on."""
    guards: ClassVar[tuple[str, ...]] = ()
    """The keys for TLS and logins. With any, an unknown key that looks like one is refused."""
    without_effect: ClassVar[tuple[str, ...]] = ()
    given_by_flags: ClassVar[tuple[str, ...]] = ()
    roots: ClassVar[tuple[str, ...]] = ()
    """The keys that its events have beside `meta`, if that is known."""

    def __init__(
        self, plugin: str, written: Document, variables: dict[str, Any], folders: PluginFolders
    ) -> None:
        self.arguments = written[plugin]
        self.variables = variables
        self.warnings: list[str] = []
        if self.keys:
            known = [*self.keys.model_fields, *self.without_effect]
            self.warnings += unknown_keys(self.arguments, known, self.guards)
        self.filter_names: list[str] = []
        self.name = str(written["name"].data or plugin)
        self._identity = {"name": self.name, "type": plugin}
        self._filters: list[EventFilter | PluginFilter] = []
        for each in written["filters"].items("filters") if written["filters"].data else []:
            self._add_filter(each, folders.filters)

    def check(self) -> list[str]:
        """Warns of each variable that is not set. With none, raises if an argument is wrong."""
        unset = []
        for location, text in templates_in(self.arguments.data):
            written = self.arguments.at(location)
            try:
                names = sorted(names_needed(text) - self.variables.keys())
            except TemplateError as error:
                raise written.error(str(error)) from None
            is_read = not self.keys or location[0] in self.keys.model_fields
            if is_read and location[0] not in self.given_by_flags:
                unset += [written.say(f"{name} is not set; {HOW_TO_SET}") for name in names]
        if not unset:
            with suppress(StillEncrypted):
                self._check_arguments()
        return unset

    def read(self, model: type[Model], leave_out: tuple[str, ...] = ()) -> Model:
        """The arguments that the model knows, filled in and checked. Raises `Failure`."""
        unknown = (self.arguments.data or {}).keys() - model.model_fields.keys()
        rendered = self.arguments.rendered(self.variables, (*leave_out, *unknown))
        return self.arguments.validate(model, given(rendered))

    def _check_arguments(self) -> None:
        raise NotImplementedError

    def events(self, event: Event, now: float, uuid: str) -> list[Event]:
        """What the rules see of one event. Raises `FilterFailed`."""
        events = [event]
        for each in self._filters:
            events = [result for one in events for result in each.apply(one)]
        return [with_meta(one, self._identity, now, uuid) for one in events]

    def _add_filter(self, written: Document, folder: Path | None) -> None:
        plugin, arguments = written.only_pair("filter", warn=self.warnings.append)
        try:
            found = look_up("filter", plugin, folder, FILTERS)
        except Failure as failure:
            raise arguments.error(str(failure), at_key=True) from None
        if isinstance(found, Path):
            self.filter_names.append(PLUGIN)
            self._filters.append(PluginFilter(found, arguments, self.variables))
        else:
            rendered = given(arguments.rendered(self.variables))
            self.filter_names.append(found)
            self._filters.append(arguments.validate(FILTERS[found], rendered))
