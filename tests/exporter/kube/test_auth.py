"""Whom the API server takes us for, and by which way we reach it, for each kubeconfig field."""

import base64
import json
import os
import threading
import time
from contextlib import suppress

import pytest
import yaml

from fleetwire_exporter.kube.auth import credentials
from fleetwire_exporter.kube.auth.kubeconfig import ClusterConfig
from fleetwire_exporter.kube.auth.route import proxy_for
from fleetwire_exporter.kube.client import HubClient, HubError
from fleetwire_exporter.kube.protocol import hang_up
from fleetwire_runtime.errors import Failure
from tests.servers.api_server import ApiServer
from tests.servers.tunnel import Tunnel

SECRET = "hunter2-hunter2"
EXEC_V1 = "client.authentication.k8s.io/v1"


class Hub:
    def __init__(self, api, folder):
        self.api, self.folder, self.path = api, folder, folder / "kubeconfig"
        self._config = api.kubeconfig_path.read_text()
        self.token = yaml.safe_load(self._config)["users"][0]["user"]["token"]

    def write(self, **changes):
        """The administrator's kubeconfig, with fields of its user, cluster or context changed."""
        config = yaml.safe_load(self._config)
        for section, fields in changes.items():
            entry = config[f"{section}s"][0]
            merged = entry[section] | fields
            entry[section] = {name: value for name, value in merged.items() if value is not ...}
        self.path.write_text(yaml.safe_dump(config))
        return self.path

    def client(self, **changes):
        return HubClient(self.write(**changes))

    def plugin(self, script, **fields):
        (self.folder / "plugin").write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "plugin").chmod(0o700)
        return {"token": ..., "exec": {"apiVersion": EXEC_V1, "command": "./plugin", **fields}}

    def grant(self, **status):
        answer = {"apiVersion": EXEC_V1, "kind": "ExecCredential", "status": status}
        (self.folder / "answer").write_text(json.dumps(answer))
        return f"cat {self.folder / 'answer'}"


@pytest.fixture
def site(api_server, tmp_path, monkeypatch):
    if not isinstance(api_server, ApiServer):
        pytest.skip("needs the API server's certificate authority")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return Hub(api_server, tmp_path)


def who(client):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return client.json("POST", path, {"kind": "SelfSubjectReview"})["status"]["userInfo"]


def test_danger_an_impersonated_user_has_only_its_own_rights(site):
    extra = {"example.com/50% scope": ["a", "b"]}
    fields = {"as": "zoë", "as-uid": "7", "as-groups": ["x", "z"], "as-user-extra": extra}
    client = site.client(user=fields)
    with pytest.raises(HubError, match="403"):
        client.json("POST", "/api/v1/namespaces?dryRun=All", {"metadata": {"name": "never"}})
    groups = ["x", "z", "system:authenticated"]
    assert who(client) == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_a_proxy_url_carries_requests_and_watches_whatever_no_proxy_says(site, scheme, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    identity = site.api.authority.issue_server() if scheme == "https" else None
    with Tunnel(site.api.port, identity) as tunnel:
        place = f"localhost:{site.api.port}"
        proxy = f"{scheme}://me:p%40ss@{tunnel.address}"
        client = site.client(cluster={"server": f"https://{place}", "proxy-url": proxy})
        assert who(client)["username"] == "admin"
        assert tunnel.asked == [(place, "me:p@ss")]
        began = time.monotonic()
        with suppress(HubError), client.request("GET", "/api/v1/pods?watch=1", timeout=5) as watch:
            threading.Timer(0.05, hang_up, [watch]).start()
            watch.read()
        assert time.monotonic() - began < 4
    with pytest.raises(HubError, match="cannot reach") as failure:
        who(HubClient(site.path))
    assert not any(password in str(failure.value) for password in ("p@ss", "p%40ss"))


def test_the_environments_proxy_is_used_but_never_for_loopback(site, monkeypatch):
    with Tunnel(site.api.port) as tunnel:
        monkeypatch.setenv("HTTPS_PROXY", tunnel.address)
        who(site.client())
        assert tunnel.asked == []
        who(site.client(cluster={"server": "https://hub.invalid", "tls-server-name": "localhost"}))
        assert tunnel.asked == [("hub.invalid:443", "")]


@pytest.mark.parametrize(
    ("server", "exempt_by", "not_by"),
    [
        ("api.hub.invalid:6443", ["*", "x, HUB.invalid", ".hub.invalid", "*.invalid:6443"], ["ub"]),
        ("hub.invalid", ["hub.invalid", "hub.invalid:443"], ["", ".hub.invalid", "invalid:80"]),
        ("192.0.2.1", ["192.0.2.0/24", "192.0.2.1:443"], ["2.1", "192.0.2.2", "::/0"]),
        ("[2001:db8::1]", ["2001:db8::1", "[2001:db8::1]:443", "2001:db8::/32"], ["::2"]),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(server, exempt_by, not_by, monkeypatch):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid")
    for entries in (*exempt_by, *not_by):
        monkeypatch.setenv("NO_PROXY", entries)
        assert (proxy_for(ClusterConfig(f"https://{server}")) is None) == (entries in exempt_by), (
            entries
        )


def test_a_pods_account_is_used_unless_a_context_is_named(site, monkeypatch):
    (site.folder / "token").write_text(site.token)
    (site.folder / "namespace").write_text("ours")
    (site.folder / "ca.crt").write_bytes(site.api.authority.certificate.read_bytes())
    monkeypatch.setattr(credentials, "_POD_ACCOUNT", site.folder)
    monkeypatch.setenv("HOME", str(site.folder))
    monkeypatch.setenv("KUBECONFIG", "")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "localhost")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(site.api.port))
    client = HubClient()
    assert (who(client)["username"], client.namespace) == ("admin", "ours")
    with pytest.raises(Failure, match="no kubeconfig"):
        HubClient(context="another")


def test_of_several_files_the_first_to_name_a_thing_wins(site, monkeypatch):
    first = site.folder / "mine/config"
    first.parent.mkdir()
    (first.parent / "token").write_text(site.token)
    user = {"tokenFile": "token", "as": "nobody", "as-groups": None}
    first.write_text(yaml.safe_dump({"clusters": None, "users": [{"name": "user", "user": user}]}))
    monkeypatch.setenv("KUBECONFIG", f"{first}:{site.folder / 'missing'}:{site.write()}")
    assert who(HubClient())["username"] == "nobody"


def test_the_servers_name_is_verified_unless_the_file_says_not_to(site):
    wrong = {"tls-server-name": "elsewhere.invalid"}
    with pytest.raises(HubError, match="mismatch"):
        who(site.client(cluster=wrong))
    unchecked = wrong | {"insecure-skip-tls-verify": True, "certificate-authority-data": ...}
    with pytest.warns(Warning, match="Unverified"):
        assert who(site.client(cluster=unchecked))["username"] == "admin"


def test_a_token_file_outranks_a_token_and_files_are_read_again(site, monkeypatch):
    (site.folder / "token").write_text(site.api.service_account("narrow", []))
    client = site.client(user={"tokenFile": "token"})
    assert who(client)["username"].endswith(":narrow")
    (site.folder / "token").write_text(site.token)
    later = time.monotonic() + 61
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert who(client)["username"] == "admin"


def test_a_client_certificate_outranks_a_plugin(site):
    identity = site.api.authority.issue_client("alice")
    user = site.plugin(site.grant(token=site.token)) | {
        "client-certificate": str(identity.certificate),
        "client-key-data": base64.encodebytes(identity.key.read_bytes()).decode(),
    }
    assert who(site.client(user=user))["username"] == "alice"


def test_a_plugin_gets_its_fields_and_is_asked_again_when_its_answer_expires(site):
    identity = site.api.authority.issue_client("alice")
    answer = site.grant(
        clientCertificateData=identity.certificate.read_text(),
        clientKeyData=identity.key.read_text(),
        expirationTimestamp="2020-01-01T00:00:00Z",
    )
    told = site.folder / "told"
    fields = {"args": [str(told)], "env": [{"name": "A", "value": "b"}], "provideClusterInfo": True}
    user = site.plugin(f'echo "$A $KUBERNETES_EXEC_INFO" > "$1"; {answer}', **fields)
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    client = site.client(user=user, cluster={"extensions": [extension]})
    assert who(client)["username"] == "alice"
    variable, _, info = told.read_text().partition(" ")
    spec = json.loads(info)["spec"]
    assert (variable, spec["interactive"]) == ("b", False)
    assert (spec["cluster"]["server"], spec["cluster"]["config"]) == (
        site.api.url,
        {"audience": "x"},
    )
    site.grant(token=site.token)
    assert who(client)["username"] == "admin"
    site.grant()
    assert who(client)["username"] == "admin"


def test_an_oidc_token_is_sent(site):
    provider = {"name": "oidc", "config": {"id-token": site.token}}
    assert who(site.client(user={"token": ..., "auth-provider": provider}))["username"] == "admin"


def test_a_401_does_not_follow_the_file_to_another_context(site):
    client = site.client(user={"token": SECRET})
    config = yaml.safe_load(site.write(user={"as": "nobody"}).read_text())
    config["users"].append({"name": "admin", "user": {"token": site.token}})
    config["contexts"].append({"name": "other", "context": {"cluster": "hub", "user": "admin"}})
    site.path.write_text(yaml.safe_dump(config | {"current-context": "other"}))
    assert who(client)["username"] == "nobody"


@pytest.mark.parametrize(
    ("section", "fields", "says"),
    [
        ("user", {"as-groups": ["x"]}, "need `as`"),
        ("user", {"as": " "}, "blank"),
        ("user", {"as": "a", "as-groups": [f"x\n{SECRET}"]}, "line break"),
        ("user", {"as": [SECRET]}, r"\$\.as"),
        ("user", {"username": "me", "password": SECRET}, "more than one way"),
        ("user", {"token": ..., "auth-provider": {"name": "azure"}}, "exec plugin"),
        ("user", {"client-certificate-data": "AAAA"}, "go together"),
        ("user", {"client-certificate-data": "AAAA", "client-key-data": SECRET}, "base64"),
        ("user", {"tokenFile": "/dev/null"}, "empty"),
        ("context", {"user": "missing"}, "no user 'missing'"),
        ("cluster", {"insecure-skip-tls-verify": True}, "rule each other out"),
        ("cluster", {"insecure-skip-tls-verify": "false"}, "Expected `bool`"),
        ("cluster", {"proxy-url": f"ftp://me:{SECRET}@127.0.0.1"}, "proxy-url"),
        ("cluster", {"proxy-url": f"http://me:{SECRET}@127.0.0.1:port"}, "proxy-url"),
        ("cluster", {"server": "http://127.0.0.1:1"}, "in the clear"),
    ],
)
def test_what_cannot_be_honoured_is_refused(site, section, fields, says):
    with pytest.raises(Failure, match=says) as failure:
        site.client(**{section: fields})
    assert SECRET not in str(failure.value)


@pytest.mark.parametrize(
    ("script", "fields", "says"),
    [
        (f"echo {SECRET}; echo {SECRET} >&2; exit 3", {}, "status 3"),
        (f"echo {SECRET}", {}, "no ExecCredential"),
        (f"""echo '{{"apiVersion": "{EXEC_V1}", "status": {{}}}}'""", {}, "neither"),
        ("", {"command": "./missing", "installHint": "get it there"}, "get it there"),
        ("", {"interactiveMode": "Always"}, "terminal"),
    ],
)
def test_danger_a_failing_plugin_makes_nobody_anonymous(site, script, fields, says, caplog, capfd):
    with pytest.raises(Failure, match=says) as failure:
        site.client(user=site.plugin(script, **fields))
    assert SECRET not in f"{failure.value}{caplog.text}{capfd.readouterr()}"
