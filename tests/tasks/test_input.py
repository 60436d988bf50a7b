"""What people type: manifests, flags and allow-lists. No server is needed."""

import json
from datetime import UTC, datetime

import pytest

from fleetwire_consumers.toolkit.tasks.manifests import documents_in, read_manifests, target_of
from fleetwire_consumers.toolkit.tasks.sending import Order
from fleetwire_exporter.allowances import DEFAULT_VERBS, Allowance
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import parse_yaml
from fleetwire_schemas.tasks import Action
from tests.support import fleetwire

CLEAN = """apiVersion: v1
kind: ConfigMap
metadata: {name: a, namespace: b}
data: {'1': '2026-03-01'}
"""
AS_JSON = json.dumps(parse_yaml(CLEAN, "")[0])


def read(text):
    return read_manifests(documents_in(text, "f.yaml"))


@pytest.mark.parametrize(
    "text",
    [
        f"---\n# a comment\n---\n{CLEAN}---\n",
        f"{CLEAN}---\n{CLEAN}",
        CLEAN.replace("'", ""),
        f'{{"kind": "List", "items": [{AS_JSON}]}}',
        f"[{AS_JSON}]",
        CLEAN.replace("b}", "b, resourceVersion: '7', managedFields: []}") + "status: {a: 1}\n",
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(text):
    assert read(text) == read(CLEAN)


def test_json_may_escape_any_character():
    data = {"a": "\N{ROCKET} \\ud83d\\ude00 é"}
    [manifest] = read(json.dumps(json.loads(AS_JSON) | {"data": data}, indent="\t"))
    assert manifest.body["data"] == data


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("just words", "expected a Kubernetes object"),
        (CLEAN.replace("apiVersion: v1", ""), "has no apiVersion"),
        (CLEAN.replace("name: a", "generateName: a"), "has no name"),
        (CLEAN.replace("name: a", "name: ../x"), "not a valid name"),
        (CLEAN.replace("name: a", "name: 4.10"), "put it in quotes"),
        (CLEAN.replace("v1", "a/b/v1"), "not a valid group"),
        (f"{CLEAN}x: .nan", "put it in quotes"),
        (f"{CLEAN}---\n{CLEAN}x: 1", "with other content"),
    ],
)
def test_a_wrong_manifest_is_named(text, words):
    with pytest.raises(Failure, match=f"^f.yaml, document .: .*{words}"):
        read(text)


@pytest.mark.parametrize(
    ("allowed", "kind", "namespace", "covered"),
    [
        ("configmap:team-*", "ConfigMap.core", "team-a", True),
        ("ConfigMap:team", "ConfigMap.core", "team-a", False),
        ("ConfigMap:", "ConfigMap.core", "team-a", False),
        ("Policy.one.io:*", "Policy.other.io", "a", False),
        ("Service.core:*", "Service.serving.knative.dev", "a", False),
        ("Policy:*", "Policy.other.io", "a", True),
        ("ManagedCluster:", "ManagedCluster.a.io", None, True),
        ("ClusterRole:team-a", "ClusterRole.a.io", None, False),
        ("Namespace:edge-*", "Namespace.core", None, True),
        ("Namespace:team-*", "Namespace.core", None, False),
    ],
)
def test_what_an_allowance_covers(allowed, kind, namespace, covered):
    target = target_of({"kind": kind, "namespace": namespace, "name": "edge-1"})
    assert Allowance.parse(allowed).covers(target) is covered


def test_commas_part_both_allowances_and_verbs():
    allowed = Allowance.parse_all("A:a:Patch, delete-any,B:b, C::apply,")
    assert [(each.kind, each.verbs) for each in allowed] == [
        ("a", {"patch", "delete-any", "delete-own"}),
        ("b", DEFAULT_VERBS),
        ("c", {"apply"}),
    ]
    with pytest.raises(ValueError, match=r"'delete' is not one of the verbs .*delete-own"):
        Allowance.parse_all("A:a:delete")


SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}
FILLED = SECRET | {"stringData": {"a": "swordfish"}}
RAW = "{{ range $it := .Names }}\n- objectDefinition:\n    kind: Secret\n    data:%s\n{{ end }}"


def task_with(kind, body, **fields):
    order = Order(id="a", action=Action.PATCH, created_at=datetime.now(UTC), **fields)
    return order.task(target_of({"kind": kind, "name": "a"}), body)


@pytest.mark.parametrize(
    ("kind", "body", "place"),
    [
        ("Secret", FILLED, "at stringData.a,"),
        ("secrets", {"data": {"a": "swordfish"}}, "at data.a,"),
        ("Secret", {"metadata": {"stringdata": {"a": "swordfish"}}}, "metadata.stringdata.a"),
        ("Secret", {"data": {"a": '{{ fromSecret "" "a" "b" | default "swordfish" }}'}}, "data.a"),
        ("Policy", {"raw": '{{ $a := "swordfish" }}\n' + RAW % "\n      a: {{ $a }}"}, "raw"),
        ("ManifestWork", {"spec": {"manifests": [SECRET, FILLED]}}, r"spec.manifests\[1\]"),
        ("SyncSet", {"patches": [SECRET | {"patch": "swordfish"}]}, "patches"),
        ("ConfigMap", {"data": {"a.json": json.dumps(FILLED)}}, "data.a.json"),
        ("ConfigMap", {"data": {"a": json.dumps({"b": json.dumps(FILLED)})}}, "data.a"),
        ("Policy", {"raw": RAW % "\n      a: swordfish"}, "raw"),
        ("Policy", {"raw": RAW % '\n      a: {{ "swordfish" | base64enc }}'}, "raw"),
        ("Policy", {"raw": RAW % "\n      {{ if .A }}a: swordfish{{ end }}"}, "raw"),
        ("Policy", {"raw": RAW % " [swordfish"}, "raw"),
    ],
)
def test_a_secret_is_not_sent_unless_it_is_allowed(kind, body, place):
    with pytest.raises(Failure, match=f"{place}.*ExternalSecret.*--allow-secrets") as raised:
        task_with(kind, body)
    assert "swordfish" not in str(raised.value)
    assert task_with(kind, body, allow_secrets=True).body == body


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("Secret", {"metadata": {"labels": {"a": "b"}}, "data": {"old": None}}),
        ("Policy", {"mustnothave": SECRET}),
        ("Policy", {"raw": RAW % "\n      {{ $key }}: {{ $it }}"}),
        ("Policy", {"a": SECRET | {"data": {"a": '{{hub fromSecret "" "a" "b" hub}}'}}}),
        ("Policy", {"raw": RAW % """ '{{hub copySecretData "" "a" hub}}'"""}),
        ("ConfigMap", {"data": {"a": "kind: ConfigMap\ndata: {a: b}\nref: {kind: Secret}"}}),
    ],
)
def test_what_only_names_a_secret_is_sent(kind, body):
    assert task_with(kind, body).body == body


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("export --hub a --allow-tasks ConfigMap", "KIND:NAMESPACE"),
        ("task resync --hub a --all-hubs", "either --hub"),
        ("task resync --hub a --id a/b", "not a valid id"),
        ("task patch ConfigMap/a --hub a --patch [1]", "expected a merge patch"),
    ],
)
def test_a_wrong_call_is_named(command, words):
    assert words in fleetwire(*command.split(), expect=2).stderr


def test_a_task_past_the_limit_is_refused_before_kafka_is_asked(tmp_path):
    (tmp_path / "big.yaml").write_text(f"{CLEAN}x: {'a' * 900_000}")
    result = fleetwire("apply", "-f", tmp_path, "--hub", "a", expect=1)
    assert "ConfigMap b/a" in result.stderr
    assert "the limit is 900,000" in result.stderr
