"""`run_job_template` and `run_workflow_template`."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field, ValidationError, field_validator

from fleetwire_consumers.rules.actions.ansible_common import FeedbackArguments, host_limit
from fleetwire_consumers.rules.actions.base import (
    ActionArguments,
    Environment,
    Failed,
    Firing,
    Outcome,
    Rejected,
    RetryLater,
)
from fleetwire_consumers.rules.actions.controller import ApiObject, Controller
from fleetwire_consumers.rules.actions.deadline import Deadline
from fleetwire_consumers.rules.actions.fields import Name, Text, Url
from fleetwire_consumers.rules.actions.http import HttpAction, LoginArguments
from fleetwire_consumers.rules.actions.payload import ansible_eda
from fleetwire_consumers.rules.actions.redaction import CallRedactor, Variables, secret_values
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_REQUEST_SECONDS = 30.0
_UNSUCCESSFUL = ("failed", "error", "canceled")
_PROMPT_NAMES = {"extra_vars": "variables", "job_tags": "tags", "credentials": "credential"}


class JobTemplateArguments(FeedbackArguments):
    name: Name
    organization: Name
    job_args: Variables = Field(default_factory=dict)
    include_events: bool = True
    labels: list[Text] = Field(default_factory=list)
    add_event_uuid_label: bool = False

    @field_validator("job_args")
    @classmethod
    def _variables_are_a_mapping(cls, job_args: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(job_args.get("extra_vars", {}), dict):
            raise ValueError("extra_vars must be a mapping")
        return job_args


class _Login(LoginArguments):
    url: Url
    call: ActionArguments
    """Whose secrets an error must hide too."""

    def redactor(self, *also_secret: str) -> CallRedactor:
        return self.call.redactor(*secret_values(self), *also_secret)


class RunJobTemplate(HttpAction[JobTemplateArguments]):
    Arguments = JobTemplateArguments
    default_timeout = 4 * 3600.0
    runs_a_job = changes_objects = True
    kind: ClassVar[str] = "job_template"

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self._closing = threading.Event()

    def check(self, arguments: Mapping[str, Any]) -> None:
        self._login(ActionArguments())

    @classmethod
    def endpoints_of(cls, arguments: Mapping[str, Any], environment: Environment) -> Sequence[str]:
        return [environment.controller_url] if environment.controller_url else []

    def run(self, arguments: JobTemplateArguments, firing: Firing) -> Outcome:
        deadline = Deadline(firing.time_limit)
        login = self._login(arguments)
        job = self._start(self._controller(login, firing.time_limit), arguments, firing)
        name = f"job {job['id']} of {arguments.name!r}"
        if ignored := job.get("ignored_fields"):
            fate = self._controller(login).cancel(job)
            raise Rejected(f"{name} ignored {', '.join(sorted(ignored))}, and {fate}")
        backoff = Backoff(first=0.1, longest=10)
        while deadline.left:
            with suppress(RetryLater):  # the job goes on while the controller is away
                now = self._controller(login, deadline.left).get(job["url"])
                if now.get("status") == "successful":
                    wanted = arguments.set_facts or arguments.post_events
                    artifacts = self._controller(login).artifacts(job | now) if wanted else {}
                    return replace(arguments.outcome(artifacts), made=name)
                if now.get("status") in _UNSUCCESSFUL:
                    raise Failed(f"{name} ended with the status {now['status']}")
            if self._closing.wait(min(backoff.next(), deadline.left)):
                raise RetryLater(f"{name} goes on, but the runner stops")
        fate = self._controller(login).cancel(job)
        raise Failed(f"{name} passed its time limit of {deadline.seconds:g} s, and {fate}")

    def close(self) -> None:
        self._closing.set()
        super().close()

    def _start(
        self, controller: Controller, arguments: JobTemplateArguments, firing: Firing
    ) -> ApiObject:
        template = controller.find_template(self.kind, arguments.name, arguments.organization)
        if firing.attempt > 1:  # an earlier launch may have worked, though we never heard
            with suppress(Rejected):
                job = controller.latest_job(template, firing.idempotency_key, firing.fired_at)
                if job and job.get("status") not in _UNSUCCESSFUL:
                    return job
        prompts = controller.prompts(template)
        inputs = _inputs(arguments, firing, prompts)
        if labels := _labels(arguments, firing):
            if prompts.get("ask_labels_on_launch"):
                inputs["labels"] = [controller.label_id(template, label) for label in labels]
            else:
                log.warning("the template does not prompt for labels", template=arguments.name)
        job = controller.launch(template, inputs)
        log.info("launched a job", template=arguments.name, job=job["id"])
        return job

    def _controller(self, login: _Login, seconds: float = _REQUEST_SECONDS) -> Controller:
        return Controller(self.target(login.url, login, min(seconds, _REQUEST_SECONDS)))

    def _login(self, call: ActionArguments) -> _Login:
        given = self.environment
        if not given.controller_url:
            raise Rejected("needs --controller-url")
        credentials: dict[str, str | None]
        if given.controller_token:
            credentials = {"token": given.controller_token}
        elif given.controller_username and given.controller_password:
            credentials = {"username": given.controller_username}
            credentials["password"] = given.controller_password
        else:
            raise Rejected("needs --controller-token, or a controller username and password")
        settings = {"url": given.controller_url, "verify": given.controller_ssl_verify}
        try:
            return _Login.model_validate({**settings, **credentials, "call": call})
        except ValidationError as error:
            first = error.errors()[0]
            raise Rejected(f"the controller's {first['loc'][0]}: {first['msg']}") from None


class RunWorkflowTemplate(RunJobTemplate):
    kind = "workflow_job_template"


def _inputs(arguments: JobTemplateArguments, firing: Firing, prompts: ApiObject) -> dict[str, Any]:
    """Refuses what the controller would drop: without its limit, a job runs on other hosts."""
    inputs = dict(arguments.job_args)
    hosts = inputs.pop("limit", firing.hosts) or ()
    limit = host_limit(hosts if isinstance(hosts, list | tuple | dict) else [hosts])
    if limit and (prompts.get("ask_limit_on_launch") or limit not in ("all", prompts.get("limit"))):
        inputs["limit"] = limit
    variables = inputs.pop("extra_vars", {})
    if arguments.include_events or prompts.get("ask_variables_on_launch"):
        variables = {**variables, "ansible_eda": ansible_eda(firing, arguments.include_events)}
    if variables:
        inputs["extra_vars"] = variables
    unprompted = [
        name
        for name in inputs
        if prompts.get(f"ask_{_PROMPT_NAMES.get(name, name)}_on_launch") is False
    ]
    if (
        "extra_vars" in unprompted
        and prompts.get("survey_enabled")
        and not arguments.include_events
    ):
        unprompted.remove("extra_vars")  # they may be the survey's answers
    if unprompted:
        raise Rejected(
            f"{arguments.name!r} was not launched, as it would ignore {', '.join(unprompted)}: "
            "turn on 'Prompt on launch' for each"
        )
    return inputs


def _labels(arguments: JobTemplateArguments, firing: Firing) -> list[str]:
    labels = list(arguments.labels)
    if arguments.add_event_uuid_label:
        match next(iter(firing.events.values()), None):
            case {"meta": {"uuid": uuid}}:
                labels.append(f"eda-event-uuid-{uuid}")
    return [label for label in dict.fromkeys(labels) if label]
