"""`fleetwire rules explain`"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetwire.cli import options
from fleetwire.cli.output import Output, OutputFormat, show
from fleetwire.cli.rulebook_flags import (
    AskVaultPass,
    EnvVars,
    FilterDir,
    Rulebook,
    RulebookFlag,
    SourceDir,
    Vars,
    VaultIds,
    VaultPasswordFile,
    chosen,
    plugin_folders,
    runner_name,
    vault_of,
)
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.text import did_you_mean, one_line
from fleetwire_schemas.topics import EVENTS_PREFIX, Topics

if TYPE_CHECKING:
    from fleetwire_consumers.rules.explain.rows import Explanation

_COLUMNS = ("event", "ruleset", "rule", "fired", "outcome", "message")
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yml", ".yaml")


def explain(
    context: typer.Context,
    event: Annotated[
        str,
        typer.Option(
            metavar="ID|FILE", help="A stored event; or a file of events or test cases, or -."
        ),
    ],
    path: Rulebook = None,
    rulebook: RulebookFlag = None,
    vars_file: Vars = None,
    env_vars: EnvVars = None,
    vault_password_file: VaultPasswordFile = None,
    vault_id: VaultIds = None,
    ask_vault_pass: AskVaultPass = False,
    source_dir: SourceDir = None,
    filter_dir: FilterDir = None,
    rule: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Show only this rule. Repeatable.")
    ] = None,
    db: options.Database = options.DEFAULT_DATABASE,
    server: options.Server = None,
    token_file: options.TokenFile = None,
    server_ca: options.ServerCa = None,
    name: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The runner whose history to compare with.")
    ] = None,
    topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="The events' topic, if not the usual one.")
    ] = None,
    output: Output = OutputFormat.TABLE,
    events_prefix: options.EventsPrefix = EVENTS_PREFIX,
) -> None:
    """Say what each rule does with an event, and why. Nothing is run or saved."""
    from fleetwire.cli.stored_events import Store
    from fleetwire_consumers.rules.explain.files import explain_file
    from fleetwire_consumers.rules.rulebook.loader import load_rulebook
    from fleetwire_consumers.rules.rulebook.variables import read_variables

    vault = vault_of(vault_password_file, vault_id, ask_vault_pass)
    variables = read_variables(vars_file, options.each_of(env_vars), vault)
    folders = plugin_folders(source_dir, filter_dir)
    store = Store(context, Topics(events_prefix))
    if _is_a_file(event):
        events = Path("/dev/stdin" if event == "-" else event)
        found = explain_file(
            events,
            path or rulebook,
            variables,
            store.topics,
            lambda it: store.staged(it).on(topic),
            vault,
            folders,
        )
    else:
        file = chosen(path, rulebook)
        loaded = load_rulebook(vault.read(file), variables, folders)
        found = store.explain(loaded, event, topic, runner_name(name, file), only_its=bool(name))
    _print(_only(found, rule) if rule else found, output)


def _is_a_file(event: str) -> bool:
    with suppress(OSError):  # an id may be too long for a file's name
        if Path(event).exists():
            return True
    return event == "-" or event.lower().endswith(_SUFFIXES)


def _only(found: list["Explanation"], rules: list[str]) -> list["Explanation"]:
    """The others still ran, and may have used the event up."""
    known = {rule for each in found for _, rule in each.verdicts}
    for rule in rules:
        if rule not in known:
            raise UsageError(f"--rule: no rule is called {rule!r}.{did_you_mean(rule, known)}")
    return [
        each._replace(verdicts={key: it for key, it in each.verdicts.items() if key[1] in rules})
        for each in found
    ]


def _print(found: list["Explanation"], output: OutputFormat) -> None:
    from fleetwire_consumers.rules.explain.text import as_lines

    if output is OutputFormat.TABLE and found:
        columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        print("\n\n".join("\n".join(as_lines(each, columns)) for each in found))
    else:
        show([row for each in found for row in each.rows()], output, _COLUMNS, empty="No event.")
    sys.stdout.flush()
    for note in dict.fromkeys(note for each in found for note in each.notes):
        print(one_line(note), file=sys.stderr)
