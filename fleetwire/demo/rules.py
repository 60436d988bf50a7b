"""The example rulebooks as one dry run, and a small one that runs in earnest."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fleetwire.demo import pasting
from fleetwire.demo.lines import Firing
from fleetwire.demo.narrator import Narrator
from fleetwire_runtime.documents.dialects import ANSIBLE
from fleetwire_runtime.files import read_yaml
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.cloudevent import decode_event, open_envelope
from fleetwire_schemas.events import BODY_OF_TYPE, Event

if TYPE_CHECKING:
    from fleetwire_consumers.rules.runner import Runner

RULEBOOKS = ("tracking", "day2", "recovery", "compliance", "splunk")
FORWARDING = "Splunk forwarding"
"""The ruleset that fires once for each event."""
HELD_RULE = "Hand a new cluster over"

_APPROVALS = Path(__file__).with_name("approvals.yml")
_IN_A_WHEEL = Path(__file__).with_name("examples")
_IN_A_CHECKOUT = Path(__file__).parents[2] / "consumers/examples"


def dry_runner(kafka: KafkaSettings, folder: Path, narrator: Narrator) -> "Runner":
    from fleetwire_consumers.rules.engine.match import Match
    from fleetwire_consumers.rules.runner import Runner
    from fleetwire_consumers.rules.settings import RunnerSettings

    examples = _IN_A_WHEEL if _IN_A_WHEEL.is_dir() else _IN_A_CHECKOUT
    rulesets: list[object] = []
    variables: dict[str, object] = {}
    for name in RULEBOOKS:
        rulesets += read_yaml(examples / name / f"{name}.yml", ANSIBLE)
        variables |= read_yaml(examples / name / "vars.yml", ANSIBLE)
    rulebook, vars_file = folder / "rulebook.yml", folder / "vars.yml"
    rulebook.write_text(json.dumps(rulesets))
    vars_file.write_text(json.dumps(variables))

    def tell(match: Match) -> None:
        event = None if match.ruleset == FORWARDING else _decoded(next(iter(match.events.values())))
        narrator.firing(Firing.rehearsed(match.ruleset, match.rule, match.rehearsed), event)

    settings = RunnerSettings(
        rulebook=rulebook, vars_file=vars_file, kafka=kafka, from_beginning=True, dry_run=True
    )
    return Runner(settings, tell)


def real_runner(kafka: KafkaSettings, folder: Path, narrator: Narrator, db: str) -> "Runner":
    from fleetwire_consumers.rules.runner import Runner
    from fleetwire_consumers.rules.settings import RunnerSettings

    vars_file = folder / "approvals-vars.yml"
    vars_file.write_text(json.dumps({"command": pasting.command(), "db": pasting.database(db)}))
    settings = RunnerSettings(
        rulebook=_APPROVALS,
        name="demo",
        vars_file=vars_file,
        database=db,
        kafka=kafka,
        from_beginning=True,
    )
    return Runner(settings, write=narrator.printed)


def _decoded(event: dict[str, Any]) -> Event:
    from fleetwire_consumers.toolkit.decoding import GLOBAL_TYPES

    headers = [(name, text.encode()) for name, text in event["meta"]["headers"].items()]
    envelope = open_envelope(headers, json.dumps(event["body"]).encode())
    return decode_event(envelope, BODY_OF_TYPE | GLOBAL_TYPES)
