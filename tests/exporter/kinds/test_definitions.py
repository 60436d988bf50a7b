import json
import re
import subprocess
import sys

import pytest

from fleetwire_exporter.changes import ChangeSet, CompleteList
from fleetwire_exporter.kinds.registry import load_kinds
from fleetwire_runtime.errors import Failure
from tests.exporter.kinds import stories
from tests.exporter.kinds.hub import reasons
from tests.exporter.kinds.stories import at, condition, conditions, thing
from tests.support import ROOT, fleetwire, fleetwire_json

HEAD = "apiVersion: example.com/v1\nkind: Widget\n"
FAILED = HEAD + "transitions:\n- reason: Failed\n  when: self.status.phase == 'Failed'\n"


def from_the_docs(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/kinds.md").read_text(), re.S)[1]


def widget(**status):
    return thing("example.com/v1", "Widget", "w", status=status)


def test_conditions_are_the_events_by_default(defining):
    hub = defining(HEAD)
    steps = [
        [condition("Ready", "Unknown")],
        [condition("Ready", "False", 2, "Starting")],
        [condition("Ready", "False", 2, "Starting", "only the words differ")],
        [condition("Ready", "False", 2, "Crashed")],
        [condition("Scaled", minute=4), condition("Ready", minute=3)],
        [condition("Ready", minute=3), condition("Scaled", minute=4)],
        [condition("Ready", "Unknown") | {"lastTransitionTime": "soon"}],
    ]
    assert [reasons(hub.see(widget(conditions=each))) for each in steps] == [
        [],
        ["WidgetNotReady"],
        [],
        ["WidgetNotReady"],
        ["WidgetReady", "WidgetScaled"],
        [],
        ["WidgetReadyUnknown"],
    ]
    ready = hub.events[2].body
    assert (ready.previous, ready.created_at.minute) == ({"conditions": {"Ready": "False"}}, 3)
    assert len({each.id for each in hub.events}) == 5


def test_a_missing_field_is_null_and_a_rule_on_it_is_false(defining):
    hub = defining(FAILED + "fields: {a: self.x.y, b: 'self.status.list[3]', c: self.status.n.m}")
    assert hub.see(widget(list=[], n=None), thing("example.com/v1", "Widget", "w")) == []
    assert (hub.state(widget()).fields, hub.refused) == ({}, [])


def test_a_key_gives_an_event_for_each_new_value(defining):
    hub = defining(HEAD + "transitions: [{reason: Resized, key: self.status.size}]")
    told = [len(hub.see(widget(**each))) for each in ({}, *({"size": n} for n in (0, 0, 1, 0)))]
    assert told == [0, 1, 0, 1, 1]


def test_occurrences_with_one_stamp_or_none_never_share_an_id(defining):
    hub = defining(FAILED + "  time: self.status.at\n")
    for stamp in (at(1), at(1), None, None):
        hub.see(widget(phase="Failed", at=stamp), widget())
    # The kind is dropped from the ledger, and later watched again.
    hub.topic.clear()
    hub.differ.ledger.baselined.clear()
    hub.restart()
    hub.list(widget())
    hub.see(*[widget(phase="Failed"), widget()] * 3)
    assert len({each.id for each in hub.events}) == len(hub.events) == 7


def test_an_edit_invents_no_events_and_loses_none_of_the_rules_that_stay(defining, tmp_path):
    old = "- {reason: Big, when: self.status.size > 10}\n"
    hub = defining(FAILED + old)
    hub.see(widget(size=5))
    edited = (
        "  message: \"'new words'\"\n" + old.replace("10", "1") + "- {reason: New, when: true}\n"
    )
    (tmp_path / "watch.yaml").write_text(FAILED + edited + "fields: {size: self.status.size}")
    hub.watch(tmp_path / "watch.yaml")
    assert reasons(hub.list(widget(size=5, phase="Failed"))) == ["Failed"]
    assert reasons(hub.see(widget(size=0), widget(size=2))) == ["Big"]
    (tmp_path / "watch.yaml").write_text(HEAD)
    hub.watch(tmp_path / "watch.yaml")
    assert hub.list(widget(conditions=[condition("Ready")])) == []


def test_a_forbidden_kind_is_baselined_when_it_becomes_readable_and_never_emptied(defining):
    hub = defining(FAILED + "deleted: Gone")
    forbidden = ChangeSet(
        listings=[CompleteList(hub.kind_of(widget()), set(), True, forbidden=True)]
    )
    assert hub.deliver(forbidden) + hub.list(widget(phase="Failed")) + hub.deliver(forbidden) == []
    assert reasons(hub.see_deleted(widget(phase="Failed"))) == ["Gone"]


def test_values_are_redacted_and_capped(defining):
    hub = defining(
        FAILED + "  message: self.status.log\nfields: {all: self.status.s, big: self.status}"
    )
    env = [{"name": "DB_PASSWORD", "value": "hunter2"}]
    secrets = {"token": "hunter2", "url": "https://me:hunter2@host", "env": env}
    [event] = hub.see(widget(phase="Failed", s=secrets, log="word " * 9000 + "password=hunter2"))
    assert "hunter2" not in hub.published()
    assert len(event.body.message) <= 2000
    assert event.body.current["big"] == "[too large]"
    assert event.body.current["all"]["url"] == "https://[redacted]@host"


def test_no_definition_can_see_a_works_payload_or_a_copy_of_it(defining):
    hub = defining(f"apiVersion: work.{stories.OCM}/v1\nkind: manifestwork\nfields: {{all: self}}")
    work = stories.WORK.first | conditions(condition("Applied"))
    copy = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(work)}
    [event] = hub.see(work | {"metadata": work["metadata"] | {"annotations": copy}})
    assert event.body.current["all"]["spec"] == {}
    assert "marker" not in hub.published()


def test_a_secret_inside_another_object_is_emptied(defining):
    hub = defining(HEAD + "fields: {all: self.status}")
    hub.see(widget(resources=stories.PAYLOADS[:1]))
    assert hub.state(widget()).fields["all"] == {
        "resources": [{"apiVersion": "v1", "kind": "Secret"}]
    }


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("healthy: self.status.n", "watch.yaml:3: healthy: this must give true or false"),
        ("fields: {x: self.status.n + self.kind}", "watch.yaml:3: x: No matching overload"),
        ("fields:\n x: self.status.l.map(a, self.status.l.map(b, b))", "more than 10,000 steps"),
    ],
)
def test_an_expression_that_fails_on_an_object_names_its_line(defining, text, complaint):
    hub = defining(HEAD + text)
    hub.see(widget(n=1, l=list(range(200))))
    [(_, problem)] = hub.refused
    assert complaint in problem


def test_a_fault_in_a_message_does_not_cost_the_event(defining):
    hub = defining(FAILED + "  message: self.kind + self.status.n\n")
    [event] = hub.see(widget(phase="Failed", n=1))
    assert "watch.yaml:6: message" in event.body.message


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("# nothing", "holds no watch definitions"),
        ("words", ":1: a definition must be a mapping"),
        ("kind: Widget", ":1: a definition needs 'apiVersion'"),
        ("kind: Widget\napiVersion: ../v1/secrets", ":2: apiVersion must look like"),
        (HEAD + "feilds: {}", ":3: a definition has no key 'feilds'. Did you mean 'fields'"),
        (HEAD + "Kind: Gadget", ":3: 'kind' is given twice"),
        (HEAD + "status: self.a +", ":3: status: Syntax error"),
        (HEAD + "status: |\n  self.a +\n  slef.b", ":5: status: undeclared reference to 'slef.b'"),
        (HEAD + "message: It broke", ":3: message: .* plain text needs quotes"),
        (HEAD + "healthy: 1 + 1", ":3: healthy: this must give true or false"),
        (HEAD + "fields: {a: 'self.?a'}", ":3: a: this gives an optional"),
        (HEAD + "status: item.name", ":3: status: undeclared reference"),
        (HEAD + "status: " + "(" * 99 + "1" + ")" * 99, ":3: status: .*recursion limit"),
        (HEAD + "status: " + "1 + " * 999 + "1", ":3: status: longer than 2,000"),
        (HEAD + "transitions: [{reason: A}]", ":3: a transition needs 'when'"),
        (HEAD + "transitions: [{reason: a b, when: true}]", ":3: reason must look like"),
        (HEAD + "transitions:\n" + "- {}\n" * 51, "more than 50 entries"),
        (HEAD + "#" * 300_000, "larger than the limit"),
        (HEAD + "---\n" + HEAD, ":4: Widget.example.com is defined at .*:1 already"),
        (f"kind: policy\napiVersion: policy.{stories.OCM}/v1", "cannot be redefined"),
        ("apiVersion: v1\nkind: Secret", ":2: Secrets are never exported"),
        ("apiVersion: core/v1\nkind: ' SECRETS'", ":2: Secrets are never exported"),
        ("kind: secret.v1", ":1: Secrets are never exported"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_bad_definition_is_refused_by_cause_and_line(defining, text, complaint):
    with pytest.raises(Failure, match=complaint):
        defining(text)


def test_a_folder_is_read_as_people_save_it(tmp_path):
    saved = FAILED.replace("kind", "Kind").replace("\n", "\r\n\r\n")
    (tmp_path / "a.YML").write_bytes(saved.encode("utf-8-sig"))
    (tmp_path / "b.json").write_text('[{"apiVersion": "v1", "kind": "Node"}]')
    (tmp_path / "README.md").write_text("not a definition")
    added = load_kinds([tmp_path])[-2:]
    assert [kind.path for kind in added] == ["/apis/example.com/v1/widgets", "/api/v1/nodes"]


def test_cel_is_not_loaded_until_an_object_needs_it():
    code = "import sys, fleetwire_exporter.kinds.registry as r; r.load_kinds(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "fleetwire_exporter.kinds.definitions.expressions" in loaded
    assert "cel_expr_python" not in loaded


def test_the_plugin_in_the_docs_is_found_by_its_entry_point(tmp_path):
    (tmp_path / "quotas.py").write_text(from_the_docs("python"))
    package = tmp_path / "quotas-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: quotas\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[fleetwire.kinds]\nquota = quotas:Quota\n")
    full = {"hard": {"memory": "1Gi"}, "used": {"memory": "1024Mi"}}
    quota = thing("v1", "ResourceQuota", "q", status=full)
    options = {"input": json.dumps(quota), "env": {"PYTHONPATH": str(tmp_path)}}
    [event] = fleetwire_json("explain", "-", **options)["events"]
    assert event["data"]["reason"] == "QuotaExhausted"

    (tmp_path / "quotas.py").write_text(from_the_docs("python").replace("ResourceQuota", "Secret"))
    assert "Secrets are never exported" in fleetwire("explain", "-", expect=1, **options).stderr
