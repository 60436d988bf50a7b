import json

import pytest
import yaml
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent

from fleetwire_exporter.explain.manifests import load_manifests
from fleetwire_exporter.explain.offline import explain
from fleetwire_runtime.errors import Failure
from tests.objects import ClusterDeployment, ManagedCluster
from tests.support import SHARED, fleetwire, fleetwire_json

WATCHED = ("clusterdeployment-", "managedcluster-", "policy-")
SAMPLES = [path for path in sorted(SHARED.glob("objects/*.json")) if path.name.startswith(WATCHED)]
OUR_NAME = {"reason": "failureReason", "rootNamespace": "policyNamespace", "rootName": "policyName"}
OUR_PHASE = {
    "attempt-failed": "Provisioning",
    "provisioning": "Provisioning",
    "installed": "Provisioned",
    "available": "Available",
}


def history():
    install = ClusterDeployment()
    steps = [
        install.snapshot(),
        install.begin_attempt(10).snapshot(),
        install.complete(99).snapshot(),
    ]
    return [*steps, ManagedCluster().imported(120).snapshot()]


def as_lines(objects):
    return "\n\n".join(map(json.dumps, objects)) + "\n"


FORMS = {
    "yaml documents": lambda objects: yaml.safe_dump_all(objects).encode(),
    "yaml with bare times": lambda objects: (
        yaml.safe_dump_all(objects).replace("'2026", "2026").replace("Z'", "Z").encode()
    ),
    "json array": lambda objects: json.dumps(objects, indent="\t").encode(),
    "json lines": lambda objects: as_lines(objects).encode(),
    "commented lines": lambda objects: ("# saved\n" + as_lines(objects)).encode(),
    "json documents": lambda objects: "\n---\n".join(map(json.dumps, objects)).encode(),
    "kubectl list": lambda objects: yaml.safe_dump({"kind": "List", "items": objects}).encode(),
    "watch events": lambda objects: as_lines(
        {"type": "MODIFIED", "object": each} for each in objects
    ).encode(),
    "bom and crlf": lambda objects: as_lines(objects).replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda objects: yaml.safe_dump_all(objects).encode("utf-16"),
}


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_objects_from_real_hubs_are_read_as_an_operator_would(path, tmp_path):
    sample = json.loads(path.read_text())
    (tmp_path / "object.json").write_text(json.dumps(sample["object"]))
    [state] = fleetwire_json("explain", tmp_path / "object.json")["states"]
    expected = {OUR_NAME.get(name, name): value for name, value in sample["expect"].items()}
    if "phase" in expected:
        expected["phase"] = OUR_PHASE[expected["phase"]]
    assert {name: state[name] for name in expected} == expected


@pytest.mark.parametrize(
    "path",
    [*SHARED.glob("objects/clustergroupupgrade-*"), *SHARED.glob("objects/clusterprovision-*")],
    ids=lambda path: path.stem,
)
def test_real_upgrades_and_provisions_are_read_as_an_operator_would(path):
    sample = json.loads(path.read_text())
    [state] = fleetwire_json("explain", "-", input=json.dumps(sample["object"]))["states"]
    assert state.items() >= sample["expect"].items()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_file_gives_the_same_result(form, tmp_path):
    (tmp_path / "objects").write_bytes(FORMS[form](history()))
    result = explain(load_manifests(tmp_path / "objects"), "hub")
    assert [event.reason for event in result.events] == [
        "ProvisionStarted",
        "ProvisionCompleted",
        "Imported",
    ]
    assert [(each["kind"], each["phase"]) for each in result.states] == [
        ("ClusterDeployment", "Importing"),
        ("ManagedCluster", "Importing"),
    ]


def test_events_are_structured_cloudevents_and_a_delete_can_be_told():
    deleted = {"type": "DELETED", "object": history()[-1]}
    result = fleetwire_json("explain", "-", "--hub", "east", input=as_lines([*history(), deleted]))
    events = [JSONFormat().read(CloudEvent, json.dumps(each)) for each in result["events"]]
    assert [(each.get_source(), each.get_data()["reason"]) for each in events[-2:]] == [
        ("east", "Imported"),
        ("east", "Detached"),
    ]
    assert [state["kind"] for state in result["states"]] == ["ClusterDeployment"]


def test_text_that_the_locale_cannot_show_is_escaped():
    failed = ClusterDeployment().fail_attempt(1, message="zoné").snapshot()
    result = fleetwire("explain", "-", input=json.dumps(failed), env={"PYTHONIOENCODING": "ascii"})
    assert "zon\\xe9" in result.stdout


def test_an_odd_object_is_named_and_the_others_are_still_explained():
    odd = ManagedCluster("odd").snapshot() | {"status": {"conditions": 3}}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "x"}}
    result = fleetwire("explain", "-", input=as_lines([odd, secret, *history()]), expect=1)
    assert "edge-1 is imported" in result.stdout
    assert (
        "object 1: Expected `array | null`, got `int` - at `$.status.conditions`" in result.stderr
    )
    assert "object 2: Secret is not a kind that we watch" in result.stderr


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "holds no objects"),
        ("just words", "object 1 is not a Kubernetes object"),
        ("kind: Policy\n  metadata: x", "objects:2:11: not valid YAML"),
        ('{"kind": "Policy"}\n{"kind": ', "objects:2:10: not valid JSON"),
        ("[" * 100_000, "nested deeper than"),
        ("kind: Policy\nmetadata: {name: a/b}", "Kubernetes would not take"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_by_cause_and_place(text, complaint, tmp_path):
    (tmp_path / "objects").write_text(text)
    with pytest.raises(Failure, match=complaint):
        list(load_manifests(tmp_path / "objects"))
