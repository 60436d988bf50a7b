"""One run of ansible-playbook, through ansible-runner."""

import json
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from fleetwire_consumers.rules.actions.base import Failed, RetryLater
from fleetwire_consumers.rules.actions.deadline import Deadline
from fleetwire_consumers.rules.actions.payload import to_json
from fleetwire_consumers.rules.actions.redaction import CallRedactor

_GRACE_SECONDS = 3.0
_HOST_KEY_CHECKING = "ANSIBLE_HOST_KEY_CHECKING"
_NO_COLOR = {"ANSIBLE_NOCOLOR": "1", "ANSIBLE_FORCE_COLOR": "0"}
_FAULTS = ("runner_on_failed", "runner_item_on_failed", "runner_on_unreachable")


def search_path() -> str:
    """Our own Ansible comes first, also when its virtual environment is not active."""
    return os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])


def write_unsafe(path: Path, document: object) -> None:
    """As YAML in which Ansible evaluates nothing.

    The tag goes on the whole document: on a single string, it would turn "4.10" into a number.
    """
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        "--- !unsafe\n" + yaml.safe_dump(json.loads(to_json(document)), sort_keys=False)
    )


class AnsibleRun:
    """Follows the run's events: prints them, keeps what matters, and ends a run that is late."""

    def __init__(
        self, deadline: Deadline, closing: threading.Event, redactor: CallRedactor, json_mode: bool
    ) -> None:
        self.last_result: dict[str, Any] = {}
        self.last_facts: dict[str, Any] = {}
        self._deadline = deadline
        self._closing = closing
        self._redactor = redactor
        self._json_mode = json_mode
        self._pid: int | None = None
        self._grace: Deadline | None = None
        self._fault = ""
        self._loose_lines: deque[str] = deque(maxlen=100)
        self._a_play_had_no_hosts = False
        self._a_task_ran = False

    def run(self, name: str, environ: Mapping[str, str], **options: Any) -> None:
        import ansible_runner  # an extra of its own, which `check` looks for

        runner = ansible_runner.interface.init_runner(
            **options,
            envvars={**environ, "PATH": search_path(), **_NO_COLOR},
            settings={"pexpect_timeout": 0.2, "suppress_output_file": True},
            quiet=True,
            event_handler=self._on_event,
            cancel_callback=self._must_be_killed,
        )
        if _HOST_KEY_CHECKING not in os.environ:  # ansible-runner turns it off, over ansible.cfg
            del runner.config.env[_HOST_KEY_CHECKING]
        runner.run()
        if runner.status == "successful":
            if self._a_play_had_no_hosts and not self._a_task_ran:
                raise Failed(f"{name} did nothing: no host of the inventory matched")
        elif self._grace and self._closing.is_set():
            raise RetryLater(f"{name} was ended because the runner stops")
        elif self._grace:
            raise Failed(f"{name} was ended at its time limit of {self._deadline.seconds:g} s")
        else:
            before, marker, after = " ".join(self._loose_lines).rpartition("[ERROR]:")
            cause = self._fault or (after if marker else before + after)
            raise Failed(f"{name} failed: {self._redactor.excerpt(cause) or f'status {runner.rc}'}")

    def _must_be_killed(self) -> bool:
        if self._grace:
            return not self._grace.left
        if self._deadline.left and not self._closing.is_set():
            return False
        self._grace = Deadline(_GRACE_SECONDS)
        if self._pid is None:
            return True
        # Each task has a session of its own, which a SIGKILL of the playbook's group would miss.
        with suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGTERM)
        return False

    def _on_event(self, event: Mapping[str, Any]) -> bool:
        kind, data = event.get("event"), event.get("event_data", {})
        result = data.get("res") or {}
        if kind == "playbook_on_start":
            self._pid = event.get("pid")
        elif kind == "playbook_on_no_hosts_matched":
            self._a_play_had_no_hosts = True
        elif kind == "runner_on_start":
            self._a_task_ran = True
        elif kind == "runner_on_ok":
            self._keep(str(data.get("task_action")), result)
        elif kind in _FAULTS and not data.get("ignore_errors"):
            details = " ".join(str(result[key]) for key in ("msg", "stderr") if result.get(key))
            self._fault = f"task {data.get('task')!r} on {data.get('host')}: {details}"
        elif kind in ("verbose", "error"):
            self._loose_lines.append(event.get("stdout", ""))
        text = to_json(event).decode() if self._json_mode else event.get("stdout", "")
        is_error = kind in (*_FAULTS, "error") or "[ERROR]" in text
        self._print(self._redactor.scrub_error(text) if is_error else self._redactor.scrub(text))
        return False  # the event need not be written to disk

    def _keep(self, action: str, result: dict[str, Any]) -> None:
        self.last_result = {k: v for k, v in result.items() if not k.startswith("_ansible")}
        self.last_result.pop("invocation", None)  # it repeats the arguments, secrets and all
        if action.rpartition(".")[2] in ("set_fact", "set_stats"):
            self.last_facts = {}
            for each in result.get("results", [result]):  # one for each turn of a loop
                stats = each.get("ansible_stats", {}).get("data", {})
                self.last_facts |= each.get("ansible_facts", stats)

    def _print(self, text: str) -> None:
        lines = text.expandtabs().splitlines()
        shown = ("".join(c if c.isprintable() else "\ufffd" for c in line) for line in lines)
        with suppress(OSError):  # a reader that left must not fail the playbook
            print("".join(f"{line}\n" for line in shown), end="", flush=True)
