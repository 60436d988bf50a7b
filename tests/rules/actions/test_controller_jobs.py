import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from fleetwire_consumers.rules.actions import Failed, Rejected, RetryLater, controller_jobs
from fleetwire_consumers.rules.actions.deadline import Deadline
from tests.rules.actions.awx import Awx, node
from tests.rules.actions.support import AWKWARD, TOKEN, firing, kafka_event, opened, run
from tests.servers.waiting import eventually

TEMPLATE = {"name": "day 2", "organization": "Default"}
BOTH = pytest.mark.parametrize("action", ["run_job_template", "run_workflow_template"])


@pytest.fixture
def awx():
    with Awx() as server:
        yield server


def launch(awx, fired=None, action="run_job_template", **arguments):
    login = {"controller_url": awx.url, "controller_token": TOKEN}
    return run(action, TEMPLATE | arguments, fired, **login)


@pytest.mark.parametrize(
    ("action", "template"), [("run_job_template", 2), ("run_workflow_template", 3)]
)
def test_the_right_template_runs_with_the_event(awx, action, template):
    event = kafka_event(message=AWKWARD, version="4.10")
    job_args = {"extra_vars": {"size": 3}, "job_tags": "storage"}
    outcome = launch(
        awx, firing(event, hosts=["a", "b"]), action, job_args=job_args, set_facts=True
    )
    [job] = awx.jobs
    assert (job["unified_job_template"], job["status"]) == (template, "successful")
    assert (job["limit"], job["job_tags"]) == ("a,b", "storage")
    variables = json.loads(job["extra_vars"])
    assert (variables["size"], variables["ansible_eda"]["event"]) == (3, event)
    assert (outcome.set_facts, outcome.post_events) == ([{"configured": True}], ())


@pytest.mark.parametrize("path", ["/api/controller", "/api/controller/", "/api/controller/v2/"])
def test_through_the_gateway_with_a_password(path):
    login = {"controller_username": "robot", "controller_password": TOKEN}
    with Awx("/api/controller/v2/") as awx:
        awx.statuses = ["successful"]
        run("run_job_template", TEMPLATE, controller_url=awx.url + path, **login)
    assert len(awx.jobs) == 1


@pytest.mark.parametrize(
    "reply", [(200, {"id": 2, "ask_limit_on_launch": True}), (201, {"name": "day 2"})]
)
def test_r6_success_needs_201_and_a_job_id(awx, reply):
    awx.on_launch = lambda _: reply
    with pytest.raises(Rejected, match=r"no job was made.*201 and a job id"):
        launch(awx)


@BOTH
@pytest.mark.parametrize(
    ("prompt", "field"),
    [("ask_limit_on_launch", "limit"), ("ask_variables_on_launch", "extra_vars")],
)
def test_r7_no_launch_if_an_input_would_be_ignored(awx, action, prompt, field):
    awx.prompts[prompt] = False
    with pytest.raises(Rejected, match=f"not launched, as it would ignore {field}"):
        launch(awx, firing(hosts=["edge-1"]), action)
    assert "POST" not in {request.method for request in awx.requests}


def test_r7_a_field_that_is_still_ignored_is_a_fault(awx):
    with pytest.raises(Rejected, match=r"job 1 .* ignored forks, and was canceled"):
        launch(awx, job_args={"forks": 3})
    assert awx.jobs[0]["status"] == "canceled"


@pytest.mark.parametrize("survey", [{}, {"extra_vars": {"answer": 1}}])
def test_a_template_with_no_prompts_runs_if_nothing_is_lost(awx, survey):
    awx.prompts = dict.fromkeys(awx.prompts, False) | {"survey_enabled": bool(survey)}
    launch(awx, include_events=False, labels=["dropped"], job_args=survey)
    assert next(request.json for request in awx.requests if request.method == "POST") == survey


def test_labels_are_made_once(awx):
    event = kafka_event()
    for _ in range(2):
        launch(awx, firing(event), labels=["fleet", None, "fleet"], add_event_uuid_label=True)
    names = ["fleet", f"eda-event-uuid-{event['meta']['uuid']}"]
    assert [label["name"] for label in awx.labels] == names
    assert [job["summary_fields"]["labels"]["results"] for job in awx.jobs] == [awx.labels] * 2


@BOTH
def test_a_workflow_or_a_sliced_job_has_the_artifacts_of_its_nodes(awx, action):
    awx.sliced, awx.statuses = True, ["successful"]
    inner = [node(21, {"nested": 1, "last": "nested"}), node(22, {"map": {"b": 2}})]
    awx.nodes = [
        node(10, {"last": "by time"}, finished="2026-03-01T12:00:01.250000Z"),
        node(11, {"last": "no fraction"}, finished="2026-03-01T12:00:01Z"),
        node(13, {"tie": "by id"}),
        node(12, {"tie": "first", "map": {"a": 1}, "handled": True}, status="failed"),
        node(14, {"canceled": True}, status="canceled"),
        node(15, None, "workflow_approval"),
        node(16, None, "project_update"),
        None,
        node(20, inner, "workflow_job"),
    ]
    outcome = launch(awx, action=action, set_facts=True, post_events=True)
    merged = {"last": "by time", "tie": "by id", "map": {"b": 2}, "handled": True, "nested": 1}
    assert outcome.set_facts == outcome.post_events == [merged]
    assert "artifacts" not in awx.jobs[0]


def test_artifacts_that_are_hidden_are_left_out_with_a_warning(awx, caplog):
    awx.statuses, awx.hidden = ["successful"], {11}
    awx.artifacts = "$hidden due to Ansible no_log flag$"
    awx.nodes = [node(10, awx.artifacts), node(11, {"theirs": 1}), node(12, {"ours": 1})]
    assert launch(awx, set_facts=True).set_facts == ()
    assert launch(awx, action="run_workflow_template", set_facts=True).set_facts == [{"ours": 1}]
    assert (caplog.text.count("no_log hides"), caplog.text.count("403")) == (2, 1)


def test_nodes_are_read_only_if_wanted_and_again_after_an_outage(awx):
    awx.statuses = ["successful"]
    launch(awx, action="run_workflow_template")
    assert not [each for each in awx.requests if "workflow_nodes" in each.path]
    answer, outages = awx.answer, [(503, "")]
    awx.answer = lambda it: outages.pop() if outages and "/1000/" in it.path else answer(it)
    assert launch(awx, action="run_workflow_template", set_facts=True).set_facts
    assert (outages, len(awx.jobs)) == ([], 2)


def test_a_launch_whose_reply_was_lost_is_followed_and_not_repeated(awx):
    fired = firing()
    awx.on_launch = lambda _: None
    for each in (fired, firing()):
        with pytest.raises(RetryLater):
            launch(awx, each)
    launch(awx, replace(fired, attempt=2))
    assert [job["status"] for job in awx.jobs] == ["successful", "new"]


@pytest.mark.parametrize("status", ["failed", "error", "canceled"])
def test_a_failed_job_is_launched_anew_by_a_retry(awx, status):
    awx.statuses = [status, "successful"]
    fired = firing()
    with pytest.raises(Failed, match=f"job 1 of 'day 2' ended with the status {status}"):
        launch(awx, fired)
    launch(awx, replace(fired, attempt=2))
    assert len(awx.jobs) == 2


def test_waiting_outlasts_an_outage(awx):
    awx.on_launch = lambda reply: awx.scripted.extend([(503, ""), None]) or reply
    awx.statuses = ["successful"]
    launch(awx)
    assert [job["status"] for job in awx.jobs] == ["successful"]


def test_a_late_job_is_canceled(awx, monkeypatch):
    # Only the wait is cut short, since a busy machine may need a while for the launch.
    monkeypatch.setattr(controller_jobs, "Deadline", lambda seconds: Deadline(seconds / 100))
    awx.statuses = ["running"]
    with pytest.raises(Failed, match=r"time limit of 0\.3 s, and was canceled"):
        launch(awx, firing(time_limit=30))
    assert awx.jobs[0]["status"] == "canceled"


def test_a_stopping_runner_leaves_the_job_running(awx):
    awx.statuses = ["running"]
    login = {"controller_url": awx.url, "controller_token": TOKEN}
    with ThreadPoolExecutor() as pool, opened("run_job_template", **login) as action:
        waiting = pool.submit(action.run, action.Arguments(**TEMPLATE), firing())
        eventually(lambda: awx.jobs and awx.jobs[0]["status"] == "running")
    assert isinstance(waiting.exception(), RetryLater)
    assert awx.jobs[0]["status"] == "running"


def test_the_token_goes_to_no_other_host(awx, receiver):
    awx.on_launch = lambda reply: (201, reply[1] | {"url": receiver.url + reply[1]["url"]})
    launch(awx)
    assert not receiver.requests


def test_refusals_are_clear_and_hold_no_secret(awx):
    with pytest.raises(Rejected, match="no job template 'day 2' in 'Typo'"):
        launch(awx, organization="Typo")
    awx.on_launch = lambda _: (400, {"errors": [f"bad: s3cret-pw {TOKEN}"]})
    with pytest.raises(Rejected, match=r"400.*bad") as error:
        launch(awx, job_args={"extra_vars": {"db_password": "s3cret-pw"}})
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({}, "needs --controller-url"),
        ({"controller_url": "https://aap.invalid"}, "needs --controller-token"),
        ({"controller_url": "aap.invalid", "controller_token": TOKEN}, "controller's url"),
    ],
)
def test_missing_settings_are_found_at_load(environment, message):
    with (
        opened("run_job_template", **environment) as action,
        pytest.raises(Rejected, match=message),
    ):
        action.check(TEMPLATE)
