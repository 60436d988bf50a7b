"""Asks every host of the inventory for its facts, with Ansible's `setup`."""

import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fleetwire_consumers.rules.actions.ansible_run import AnsibleRun, write_unsafe
from fleetwire_consumers.rules.actions.base import Environment, Failed
from fleetwire_consumers.rules.actions.deadline import Deadline
from fleetwire_consumers.rules.actions.playbooks import usable_inventory
from fleetwire_consumers.rules.actions.redaction import CallRedactor
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

GATHER_SECONDS = 600.0

_PLAY = {"hosts": "all", "gather_facts": False, "tasks": [{"ansible.builtin.setup": None}]}


class _Gathering(AnsibleRun):
    def __init__(self, closing: threading.Event, redactor: CallRedactor) -> None:
        super().__init__(Deadline(GATHER_SECONDS), closing, redactor, json_mode=False)
        self.by_host: dict[str, dict[str, Any]] = {}

    def _on_event(self, event: Mapping[str, Any]) -> bool:
        if event.get("event") == "runner_on_ok":
            data = event["event_data"]
            self.by_host[data["host"]] = data["res"].get("ansible_facts", {})
        return super()._on_event(event)

    def _print(self, text: str) -> None:
        """Standard output is for what the rules print."""


def gather(
    environment: Environment, closing: threading.Event, redactor: CallRedactor
) -> dict[str, dict[str, Any]]:
    """By the host's name. Raises `ActionError`, unless some host has answered."""
    inventory = usable_inventory(environment)
    run = _Gathering(closing, redactor)
    with tempfile.TemporaryDirectory(prefix="fleetwire-", ignore_cleanup_errors=True) as folder:
        write_unsafe(playbook := Path(folder, "facts.yml"), [_PLAY])
        try:
            run.run(
                "gather_facts",
                environment.inventory_variables,
                private_data_dir=folder,
                project_dir=str(environment.rulebook_folder.absolute()),
                playbook=str(playbook),
                inventory=str(inventory),
            )
        except Failed as error:
            if not run.by_host:
                raise
            log.warning("not every host gave its facts", cause=str(error))
    return dict(sorted(run.by_host.items()))
