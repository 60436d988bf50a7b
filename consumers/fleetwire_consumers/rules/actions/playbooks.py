"""`run_playbook` and `run_module`."""

import os
import re
import shutil
import tempfile
import threading
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, TypeVar

import jinja2
from pydantic import Field, StringConstraints

from fleetwire_consumers.rules.actions.ansible_common import FeedbackArguments, host_limit
from fleetwire_consumers.rules.actions.ansible_run import AnsibleRun, search_path, write_unsafe
from fleetwire_consumers.rules.actions.base import Action, Environment, Firing, Outcome, Rejected
from fleetwire_consumers.rules.actions.deadline import Deadline
from fleetwire_consumers.rules.actions.fields import Name
from fleetwire_consumers.rules.actions.payload import ansible_eda
from fleetwire_consumers.rules.actions.redaction import Variables

_IN_COLLECTION = re.compile(r"\w+\.\w+(\.\w+)+(?<!\.yml)(?<!\.yaml)")
_SHELLS = ("shell", "raw", "script", "win_shell")


class AnsibleArguments(FeedbackArguments):
    name: Name
    extra_vars: Variables = Field(default_factory=dict)
    verbosity: int = Field(default=0, ge=0, le=6)
    json_mode: bool = False


class PlaybookArguments(AnsibleArguments):
    copy_files: bool = True
    """Accepted for existing rulebooks. A playbook runs where it is, with all its files."""


class ModuleArguments(AnsibleArguments):
    name: Annotated[str, StringConstraints(pattern=r"^\w+(\.\w+)*$")]
    module_args: Variables | str = Field(default_factory=dict)


def usable_inventory(environment: Environment) -> Path:
    """Raises `Rejected` if it, or Ansible, is missing."""
    if not (find_spec("ansible_runner") and shutil.which("ansible-playbook", path=search_path())):
        raise Rejected("needs Ansible: pip install 'fleetwire[ansible]'")
    inventory = environment.inventory
    if inventory is None:
        raise Rejected("needs an inventory: -i FILE")
    if not inventory.exists():
        raise Rejected(f"the inventory {inventory} does not exist")
    return inventory.absolute()


B = TypeVar("B", bound=AnsibleArguments)


class _Ansible(Action[B]):
    default_timeout = 3600.0
    runs_a_job = changes_objects = True

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self._closing = threading.Event()

    def check(self, arguments: Mapping[str, Any]) -> None:
        usable_inventory(self.environment)

    @classmethod
    def endpoints_of(cls, arguments: Mapping[str, Any], environment: Environment) -> Sequence[str]:
        """What Ansible reaches is not known, so each playbook or module is a place of its own."""
        return [f"ansible {arguments['name']}"]

    def run(self, arguments: B, firing: Firing) -> Outcome:
        redactor = arguments.redactor()
        run = AnsibleRun(Deadline(firing.time_limit), self._closing, redactor, arguments.json_mode)
        # Variables go by file, in a folder that only we can read, and so stay out of `ps`.
        with tempfile.TemporaryDirectory(prefix="fleetwire-", ignore_cleanup_errors=True) as folder:
            variables = {**arguments.extra_vars, "ansible_eda": ansible_eda(firing)}
            write_unsafe(Path(folder, "env/extravars"), variables)
            playbook, working_folder = self._playbook(arguments, Path(folder))
            run.run(
                arguments.name,
                self.environment.inventory_variables,
                private_data_dir=folder,
                project_dir=str(working_folder.absolute()),
                playbook=playbook,
                inventory=str(usable_inventory(self.environment)),
                limit=host_limit(firing.hosts) or None,
                verbosity=arguments.verbosity,
            )
        return arguments.outcome(self._data(run))

    def close(self) -> None:
        self._closing.set()

    @abstractmethod
    def _playbook(self, arguments: B, scratch: Path) -> tuple[str, Path]:
        """What to run, and in which folder."""

    @abstractmethod
    def _data(self, run: AnsibleRun) -> Mapping[str, Any]: ...


class RunPlaybook(_Ansible[PlaybookArguments]):
    Arguments = PlaybookArguments

    def check(self, arguments: Mapping[str, Any]) -> None:
        super().check(arguments)
        name = arguments.get("name")
        if isinstance(name, str) and "{" not in name:
            self._find(name)

    def _playbook(self, arguments: PlaybookArguments, scratch: Path) -> tuple[str, Path]:
        return self._find(arguments.name)

    def _data(self, run: AnsibleRun) -> Mapping[str, Any]:
        return run.last_facts

    def _find(self, name: str) -> tuple[str, Path]:
        path = self.environment.find(Path(name))
        if os.path.isfile(path):  # noqa: PTH113 never raises
            return str(path), path.parent
        if _IN_COLLECTION.fullmatch(name):
            return name, self.environment.rulebook_folder
        raise Rejected(f"no playbook {name!r} beside the rulebook or in the working directory")


class RunModule(_Ansible[ModuleArguments]):
    Arguments = ModuleArguments

    def check(self, arguments: Mapping[str, Any]) -> None:
        super().check(arguments)
        given = arguments.get("module_args")
        if isinstance(given, str) and _reads_an_event(given):
            raise Rejected("event text could add arguments: write module_args as a mapping")
        if isinstance(given, Mapping) and str(arguments.get("name")).split(".")[-1] in _SHELLS:
            for name, value in given.items():
                if name != "stdin" and _reads_an_event(str(value)):
                    raise Rejected(
                        f"event text in {name} would reach a shell: "
                        "pass it as stdin, or use ansible.builtin.command with argv"
                    )

    def _playbook(self, arguments: ModuleArguments, scratch: Path) -> tuple[str, Path]:
        task = {"name": arguments.name, arguments.name: arguments.module_args}
        path = scratch / "module.yml"
        write_unsafe(path, [{"hosts": "all", "gather_facts": False, "tasks": [task]}])
        return str(path), self.environment.rulebook_folder

    def _data(self, run: AnsibleRun) -> Mapping[str, Any]:
        return run.last_result


def _reads_an_event(template: str) -> bool:
    try:
        names = jinja2.Environment().parse(template).find_all(jinja2.nodes.Name)
    except jinja2.TemplateSyntaxError:
        return False  # the runner reports it, with its place
    return any(each.name in ("event", "events", "fact", "facts") for each in names)
