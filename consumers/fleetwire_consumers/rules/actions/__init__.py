"""The actions that reach outside the runner, and the interface for adding one."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from fleetwire_consumers.rules.actions.base import (
    Action,
    ActionArguments,
    ActionError,
    Environment,
    Failed,
    Firing,
    Outcome,
    Rejected,
    Repeat,
    RetryLater,
)
from fleetwire_runtime.errors import Failure

__all__ = [
    "Action",
    "ActionArguments",
    "ActionError",
    "Environment",
    "Failed",
    "Firing",
    "Outcome",
    "Rejected",
    "Repeat",
    "RetryLater",
    "action_names",
    "find_action",
]

GROUP = "fleetwire.actions"

_BUILT_IN = {
    "alertmanager": "alertmanager:Alertmanager",
    "hub_task": "hub_task:HubTask",
    "kafka": "kafka:Kafka",
    "run_job_template": "controller_jobs:RunJobTemplate",
    "run_module": "playbooks:RunModule",
    "run_playbook": "playbooks:RunPlaybook",
    "run_workflow_template": "controller_jobs:RunWorkflowTemplate",
    "servicenow_cmdb": "servicenow:Cmdb",
    "servicenow_incident": "servicenow:Incident",
    "slack": "slack:Slack",
    "splunk": "splunk:Splunk",
    "webhook": "webhook:Webhook",
}


def action_names() -> list[str]:
    return sorted({*_BUILT_IN, *entry_points(group=GROUP).names})


def find_action(name: str) -> type[Action[Any]] | None:
    """Imports the action's module. An installed package cannot replace a built-in action."""
    entry: EntryPoint | None
    if name in _BUILT_IN:
        entry = EntryPoint(name, f"{__name__}.{_BUILT_IN[name]}", GROUP)
    else:
        entry = next(iter(entry_points(group=GROUP, name=name)), None)
    if entry is None:
        return None
    try:
        found = entry.load()
    except Exception as error:
        raise Failure(f"cannot load the action {name} from {entry.value}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Action) and hasattr(found, "Arguments")):
        raise Failure(f"the action {name} ({entry.value}) is not an Action class with Arguments")
    return found
