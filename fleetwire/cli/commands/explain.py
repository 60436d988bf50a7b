"""`fleetwire explain`"""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetwire.cli import options
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.text import one_line
from fleetwire_schemas.cloudevent import format_time, to_structured

if TYPE_CHECKING:
    from fleetwire_exporter.explain.offline import Explanation

log = get_logger(__name__)

_IN_THE_HEADING = ("apiVersion", "kind", "namespace", "name", "uid", "labels")


class ExplainOutput(StrEnum):
    TEXT = "text"
    JSON = "json"


def register(app: typer.Typer) -> None:
    app.command()(explain)


def explain(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Objects in YAML or JSON, oldest first; - is stdin."
        ),
    ],
    output: Annotated[
        ExplainOutput, typer.Option("--output", "-o", case_sensitive=False)
    ] = ExplainOutput.TEXT,
    hub: Annotated[str, typer.Option(metavar="NAME", help="The hub's name in the events.")] = "hub",
    watch: options.Watch = None,
    kubernetes_events: options.KubernetesEvents = False,
) -> None:
    """Show the states and events that objects in files would give. Needs no hub and no Kafka."""
    from fleetwire_exporter.explain import offline
    from fleetwire_exporter.explain.manifests import load_manifests
    from fleetwire_exporter.kinds.registry import load_kinds, with_kubernetes_events

    kinds = load_kinds(watch or ())
    if kubernetes_events:
        kinds = with_kubernetes_events(kinds)
    paths = [Path("/dev/stdin") if str(path) == "-" else path for path in files]
    manifests = (each for path in paths for each in load_manifests(path))
    result = offline.explain(manifests, options.hub_name(hub), kinds)
    for note in result.skipped:
        log.warning(note)
    if output is ExplainOutput.JSON:
        events = [to_structured(event) for event in result.events]
        print(json.dumps({"states": result.states, "events": events}, indent=2))
    else:
        _print_text(result)
    if result.unreadable:
        raise Failure("left out for its unexpected shape: " + "; ".join(result.unreadable))


def _print_text(result: "Explanation") -> None:
    for state in result.states:
        print(
            one_line(
                f"{state['kind']} {'/'.join(filter(None, [state['namespace'], state['name']]))}"
            )
        )
        for name, value in state.items():
            if name not in _IN_THE_HEADING and value not in (None, "", [], (), {}):
                print(f"  {name}: {one_line(_shown(value))}")
        print()
    print("Events" if result.events else "No events")
    for event in result.events:
        word = event.transition or event.reason
        print(f"  {format_time(event.body.created_at)}  {word:22}  {one_line(event.body.message)}")


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return ", ".join(value) if isinstance(value, list | tuple) else str(value)
