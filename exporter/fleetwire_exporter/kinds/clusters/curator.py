"""ClusterCurator: a job that installs, upgrades or destroys one cluster, between Ansible hooks.

The object tells of its latest run only, and forgets as it goes: the end overwrites the time of the
start, success wipes the steps, and failure leaves them for the next run to find. So each reading is
first completed from the one before, and the signals follow from the result.
"""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from fleetwire_exporter.kinds.base import Conditions, DiffContext, RawCondition, Shape, word
from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_exporter.kinds.redaction import REDACTED
from fleetwire_exporter.kinds.resources.reading import Reading, Signal
from fleetwire_exporter.kinds.resources.resource import Observed, ResourceKind, digest
from fleetwire_exporter.kinds.transitions import Transition
from fleetwire_schemas.cluster import RESTORE_LABEL
from fleetwire_schemas.state import ResourceState
from fleetwire_schemas.vocabulary import ResourceReason as Reason

_RUNNING, _COMPLETED, _FAILED = "InProgress", "Completed", "Failed"
_HEALTH = {_COMPLETED: True, _FAILED: False}
_JOB = "clustercurator-job"
_HOOKS = ("prehook", "posthook")
_STEPS = (
    *("prehook-ansiblejob", "activate-and-monitor", "monitor-import", "upgrade-cluster"),
    *("intermediate-upgrade-cluster", "intermediate-monitor-upgrade", "final-upgrade-cluster"),
    *("monitor-upgrade", "destroy-cluster", "monitor-destroy", "posthook-ansiblejob"),
)
_SHORTEST_HIDDEN = 4
_RUN = re.compile(r"(\S*) ?DesiredCuration: (\S*)(?: Version \(([^;)]*))?")
_PERCENT = re.compile(r"\b(100|[0-9]{1,2})% complete")


class _Named(Shape):
    name: str = ""


class _Hook(Shape):
    extra_vars: Any = msgspec.field(default=None, name="extra_vars")


class _Curation(Shape):
    prehook: list[_Hook] | None = None
    posthook: list[_Hook] | None = None
    desired_update: str | None = None


class _Spec(Shape):
    desired_curation: str | None = None
    curator_job: str | None = None
    install: _Curation | None = None
    upgrade: _Curation | None = None
    destroy: _Curation | None = None


class _Operation(Shape):
    retry_posthook: str | None = None


class _Status(Shape):
    conditions: list[RawCondition] | None = None


class _Object(Shape):
    metadata: _Named
    spec: _Spec | None = None
    operation: _Operation | None = None
    status: _Status | None = None


class ClusterCurator(ResourceKind):
    name = "ClusterCurator"
    group = "cluster.open-cluster-management.io"
    version = "v1beta1"
    plural = "clustercurators"

    def read(self, found: dict[str, Any]) -> Reading:
        curator = msgspec.convert(found, _Object)
        spec, name = curator.spec or _Spec(), curator.metadata.name
        conditions = Conditions((curator.status or _Status()).conditions)
        job, told = conditions[_JOB], _RUN.match(conditions[_JOB].message or "")
        job_name, curation, version = told.groups() if told else (None, None, None)
        curation = curation or spec.desired_curation
        plans = {"install": spec.install, "upgrade": spec.upgrade, "destroy": spec.destroy}
        plan = plans.get(curation or "") or _Curation()
        version = (plan.desired_update if version is None else version) or None
        fields: dict[str, Any] = {"curation": curation, "version": version}
        if job.status == "Unknown":
            status = "Pending" if curation else "Idle"
            return Reading(status=status, cluster=name, fields=fields)
        status = _outcome(job)
        step = _current_step(conditions, status)
        message = (job.message or "") if status == _FAILED else (step and step.message) or ""
        percent = _PERCENT.search(step.message or "") if step else None
        hooks = _hooks(conditions)
        if status == _COMPLETED and (version or curation != "upgrade"):  # a new channel runs none
            hooks = {each: {"status": _COMPLETED} for each in _HOOKS if getattr(plan, each)}
        return Reading(
            status=status,
            healthy=_HEALTH.get(status),
            message=_without_variables(message.partition(" Failed - ")[2] or message, plan),
            since=job.last_transition_time,
            cluster=name,
            fields=fields
            | {
                "job": word(job_name or spec.curator_job or "") or None,
                "startedAt": job.time_of("False"),
                "completedAt": job.time_of("True"),
                "step": step and step.type,
                "percent": percent and int(percent[1]),
                "hooks": hooks,
                "retry": bool((curator.operation or _Operation()).retry_posthook) or None,
            },
        )

    def diff(
        self, name: str, before: ResourceState | None, observed: Observed, context: DiffContext
    ) -> tuple[ResourceState, Sequence[Transition]]:
        new = observed.state
        last = before if before and self.wrote(before) and _has_run(before) else None
        # The status is blank for a moment before it tells of success.
        if last and (not _has_run(new) or (last.status != _RUNNING and _is_same_run(last, new))):
            return replace(last, labels=new.labels), ()
        if _has_run(new):
            new = replace(new, fields=dict(sorted(_whole_run(last, new).items())))
            observed = dataclasses.replace(observed, state=new, signals=list(_signals(name, new)))
        state, found = super().diff(name, before, observed, context)
        return state, () if before is None and RESTORE_LABEL in new.labels else found


def _without_variables(message: str, plan: _Curation) -> str:
    """A failure can quote Ansible, and Ansible what it was given."""
    given = [each.extra_vars for each in (*(plan.prehook or ()), *(plan.posthook or ()))]
    for value in sorted(_texts(given), key=len, reverse=True):
        message = message.replace(value, REDACTED)
    return message


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif isinstance(value, str) and len(value) >= _SHORTEST_HIDDEN:
        yield value


def _outcome(condition: RawCondition) -> str:
    """The reason of one that is still running is `Job_has_finished` too."""
    if not condition.true:
        return _RUNNING
    return _FAILED if condition.reason == "Job_failed" else _COMPLETED


def _current_step(conditions: Conditions, status: str) -> RawCondition | None:
    steps = [conditions[each] for each in _STEPS if each in conditions]
    alike = [each for each in steps if _outcome(each) == status != _COMPLETED]
    return max(reversed(alike), key=_seconds, default=None)


def _seconds(condition: RawCondition) -> float:
    return condition.last_transition_time.timestamp() if condition.last_transition_time else 0


def _hooks(conditions: Conditions) -> dict[str, dict[str, Any]]:
    steps = {hook: conditions[f"{hook}-ansiblejob"] for hook in _HOOKS}
    return {
        hook: {"status": _outcome(step), "since": step.last_transition_time}
        for hook, step in steps.items()
        if step.status != "Unknown"
    }


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _has_run(state: ResourceState) -> bool:
    return state.status in (_RUNNING, _COMPLETED, _FAILED)


def _is_same_run(last: ResourceState, new: ResourceState) -> bool:
    jobs = {each.fields["job"] for each in (last, new) if "job" in each.fields}
    has_ended = last.status == _RUNNING and new.status != _RUNNING
    return len(jobs) < 2 and (has_ended or (last.status, last.since) == (new.status, new.since))


def _whole_run(last: ResourceState | None, new: ResourceState) -> dict[str, Any]:
    """The fields of `new`, with what the object has forgotten, and without earlier runs' hooks."""
    fields, known = dict(new.fields), {}
    if last and _is_same_run(last, new):
        lasting = ("curation", "job", "startedAt", "retry")
        fields |= {name: last.fields[name] for name in lasting if name in last.fields}
        known = last.fields["hooks"]
    elif last and new.status != _RUNNING and _may_be_a_retry(last, new):
        fields["retry"] = True
    began, ended = _time(fields.get("startedAt")), last and _time(last.fields.get("completedAt"))
    hooks = dict(known)
    for hook, step in new.fields["hooks"].items():
        at = _time(step.get("since"))
        is_old = at and (at < began if began else ended and at <= ended)
        if not is_old and not (hook == "prehook" and "retry" in fields):
            hooks[hook] = step
    if new.status == _COMPLETED:
        done = {hook: step for hook, step in known.items() if step["status"] == _COMPLETED}
        hooks = {hook: done.get(hook, {"status": _COMPLETED}) for hook in hooks}
    return fields | {"hooks": dict(sorted(hooks.items()))}


def _may_be_a_retry(last: ResourceState, new: ResourceState) -> bool:
    """Of a run that passed unseen. The controller repeats a failed one only for its posthook."""
    failed = last.fields["hooks"].get("posthook", {}).get("status") == _FAILED
    return failed and all(
        last.fields.get(it) == new.fields.get(it) for it in ("curation", "version")
    )


def _signals(name: str, state: ResourceState) -> Iterator[Signal]:
    fields = state.fields
    began, ended = _time(fields.get("startedAt")), _time(fields.get("completedAt"))
    curation, version = fields.get("curation", "curation"), fields.get("version")
    what = f"{curation} of {name}" + (f" to {version}" if version else "")
    run = digest(fields.get("job", ""), str(began or ended))

    def signal(subject: str, told: str, status: str, at: datetime | None) -> Signal:
        verb = "Started" if status == _RUNNING else status
        cause = f": {state.message}" if status == _FAILED and state.message else ""
        message = clean_message(f"The {told} has {verb.lower()}{cause}")
        return Signal(Reason(subject + verb).value, message, at, run, warning=status == _FAILED)

    whole = "CuratorUpgrade" if curation == "upgrade" else "Curation"
    if "retry" not in fields:
        yield signal(whole, f"curator's {what}", _RUNNING, began)
    for hook in _HOOKS:
        if step := fields["hooks"].get(hook):
            subject, told = f"Curator{hook.capitalize()}", f"{hook} for the {what}"
            if step["status"] != _RUNNING:
                yield signal(subject, told, _RUNNING, None)
            yield signal(subject, told, step["status"], _time(step.get("since")))
    if state.status != _RUNNING:
        yield signal(whole, f"curator's {what}", state.status, ended)
