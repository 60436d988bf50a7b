"""The in-memory API server earns trust by passing what kube-apiserver passes."""

import json
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest

from fleetwire.simulator.api_server import ApiServer
from fleetwire.simulator.writer import HubWriter
from fleetwire.simulator.writes import POLICY, Verb, Write
from tests.servers.kube_client import KubeClient


@pytest.fixture(params=["memory", "kube-apiserver"])
def api(request, tmp_path):
    if request.param == "kube-apiserver":
        server = request.getfixturevalue("hub_api")
        yield SimpleNamespace(
            http=server.client.http, apply=HubWriter(server.kubeconfig_path).apply
        )
        return
    with (
        ApiServer(history=50) as server,
        closing(KubeClient(server.write_kubeconfig(tmp_path / "kubeconfig"))) as client,
    ):
        server.expire()
        yield SimpleNamespace(http=client.http, apply=server.apply)


def policy(verb, name, namespace="one", **labels):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    spec = {"disabled": False, "policy-templates": []}
    header = {"apiVersion": POLICY.api_version, "kind": "Policy"}
    return Write(verb, POLICY, header | {"metadata": metadata, "spec": spec})


def listed(api, namespace=None, **query):
    return api.http.get(POLICY.path(namespace), params=query).raise_for_status().json()


def names(page):
    return [each["metadata"]["name"] for each in page["items"]]


def version(found):
    return found["metadata"]["resourceVersion"]


def watching(api, since, **query):
    query = {"watch": "true", "resourceVersion": since, "timeoutSeconds": 60} | query
    return api.http.stream("GET", POLICY.path(), params=query)


def events(response, count):
    lines = response.iter_lines()
    return [json.loads(next(lines)) for _ in range(count)]


def told(found):
    return [(each["type"], each["object"]["metadata"]["name"]) for each in found]


def test_the_pages_of_a_list_come_from_one_snapshot(api):
    for name in "edcba":
        api.apply(policy(Verb.CREATE, name))
    pages = [listed(api, limit=2)]
    api.apply(policy(Verb.REMOVE, "d"))
    api.apply(policy(Verb.CREATE, "f"))
    while token := pages[-1]["metadata"].get("continue"):
        pages.append(listed(api, limit=2, **{"continue": token}))
    assert [names(page) for page in pages] == [["a", "b"], ["c", "d"], ["e"]]
    assert len({version(page) for page in pages}) == 1
    assert pages[0]["kind"] == "PolicyList"
    assert names(listed(api)) == list("abcef")


def test_a_list_keeps_to_its_selector_and_namespace(api):
    api.apply(policy(Verb.CREATE, "a", env="prod"))
    api.apply(policy(Verb.CREATE, "b", env="dev"))
    api.apply(policy(Verb.CREATE, "c", "two"))
    assert names(listed(api, labelSelector="env in (prod,stage)")) == ["a"]
    assert names(listed(api, labelSelector="!env")) == ["c"]
    assert names(listed(api, "one")) == ["a", "b"]
    assert api.http.get(POLICY.path(), params={"labelSelector": "a b"}).status_code == 400


def test_a_watch_gives_what_followed_its_version_and_what_happens_next(api):
    api.apply(policy(Verb.CREATE, "old"))
    since = version(listed(api))
    api.apply(policy(Verb.CREATE, "a"))
    with watching(api, since) as response:
        assert response.headers["Transfer-Encoding"] == "chunked"
        api.apply(policy(Verb.UPDATE, "a", env="prod"))
        api.apply(policy(Verb.REMOVE, "a", env="prod"))
        found = events(response, 3)
    assert told(found) == [("ADDED", "a"), ("MODIFIED", "a"), ("DELETED", "a")]
    versions = [int(since), *(int(version(each["object"])) for each in found)]
    assert versions == sorted(set(versions))
    with watching(api, versions[2]) as response:
        assert told(events(response, 1)) == [("DELETED", "a")]


def test_an_object_enters_and_leaves_a_watch_with_its_labels(api):
    api.apply(policy(Verb.CREATE, "a", env="dev"))
    since = version(listed(api))
    for env in ("stage", "prod", "dev"):
        api.apply(policy(Verb.UPDATE, "a", env=env))
    with watching(api, since, labelSelector="env=prod") as response:
        assert told(events(response, 2)) == [("ADDED", "a"), ("DELETED", "a")]


def test_a_watch_ends_cleanly_at_its_timeout(api):
    with watching(api, version(listed(api)), timeoutSeconds=1) as response:
        assert (response.status_code, response.read()) == (200, b"")


def test_a_watch_gets_a_bookmark_to_resume_from(api):
    since = version(listed(api))
    # kube-apiserver sends one 2 s before the timeout.
    query = {"allowWatchBookmarks": "true", "labelSelector": "absent", "timeoutSeconds": 5}
    with watching(api, since, **query) as response:
        api.apply(policy(Verb.CREATE, "a"))
        [bookmark] = events(response, 1)
    assert bookmark["type"] == "BOOKMARK"
    assert int(version(bookmark["object"])) > int(since)


def test_an_expired_version_is_an_error_event_inside_a_200(api):
    with watching(api, 1) as response:
        [error] = [json.loads(line) for line in response.iter_lines()]
    assert (response.status_code, error["type"]) == (200, "ERROR")
    assert (error["object"]["code"], error["object"]["reason"]) == (410, "Expired")


def test_gets(api):
    api.apply(policy(Verb.CREATE, "a"))
    assert api.http.get("/api/v1/namespaces/kube-system").json()["metadata"]["uid"]
    assert api.http.get(f"{POLICY.path('one')}/a").json()["metadata"]["name"] == "a"
    assert api.http.get(f"{POLICY.path('one')}/b").status_code == 404
    assert api.http.get("/apis/example.com/v1/widgets").status_code == 404


def test_the_simulator_forgets_old_changes_and_unfinished_lists():
    with ApiServer(history=2) as server, httpx.Client(base_url=server.url, trust_env=False) as http:
        api = SimpleNamespace(http=http)
        versions = []
        for name in "abcde":
            server.apply(policy(Verb.CREATE, name))
            versions.append(version(listed(api)))
        with watching(api, versions[1]) as too_old, watching(api, versions[2]) as kept:
            assert events(too_old, 1)[0]["type"] == "ERROR"
            assert told(events(kept, 2)) == [("ADDED", "d"), ("ADDED", "e")]
        token = listed(api, limit=1)["metadata"]["continue"]
        server.expire()
        assert http.get(POLICY.path(), params={"continue": token}).status_code == 410
