"""Keycloak's logins: to the dashboard through oauth2-proxy, as the docs set it up, and to Kafka."""

import json
import shlex
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote_plus

import httpx
import pytest
from playwright.sync_api import expect

from tests.globalhub.fleet import Exporter, Fleet, cluster, fields
from tests.servers.identity import Keycloak, OAuth2Proxy
from tests.servers.ports import reserve_port
from tests.servers.secure_kafka import SECURITY, SecureKafkaServer
from tests.servers.waiting import eventually
from tests.support import Service, cluster_event, fleetwire, probe
from tests.toolkit.feed import Feed, code_blocks

pytestmark = pytest.mark.slow

SECRET = "s3cret = with#odd:signs+%41"
TOKEN_SECONDS = 6
GROUPS = {"ada": [], "sam": ["lunch", "sre"], "zoë": ["équipe"], "eve": []}


def mapper(kind, **config):
    return {"name": kind, "protocol": "openid-connect", "protocolMapper": kind, "config": config}


def user(name):
    about = {"firstName": name, "lastName": "Test", "groups": GROUPS[name], "enabled": True}
    email = {"email": f"{name}@example.com", "emailVerified": True}
    return {
        "username": name,
        **about,
        **email,
        "credentials": [{"type": "password", "value": name}],
    }


REALM = {
    "realm": "fleet",
    "groups": [{"name": name} for name in ("lunch", "sre", "équipe")],
    "users": [user(name) for name in GROUPS],
    "clients": [
        {
            "clientId": "fleetwire",
            "secret": "the-proxys",
            "redirectUris": ["*"],
            "protocolMappers": [
                mapper(
                    "oidc-group-membership-mapper",
                    **{"claim.name": "groups", "full.path": "false", "id.token.claim": "true"},
                )
            ],
        },
        {
            "clientId": "reader",
            "secret": SECRET,
            "serviceAccountsEnabled": True,
            "attributes": {"access.token.lifespan": str(TOKEN_SECONDS)},
            "protocolMappers": [
                mapper(
                    "oidc-audience-mapper",
                    **{"included.custom.audience": "kafka", "access.token.claim": "true"},
                )
            ],
        },
    ],
}


@pytest.fixture(scope="module")
def keycloak():
    with Keycloak(REALM) as server:
        yield server


@dataclass
class Site:
    proxy: OAuth2Proxy
    access: Path
    database: str
    east: Exporter
    south: Exporter


@pytest.fixture(scope="module")
def site(keycloak, kafka, tmp_path_factory):
    folder, fleet = tmp_path_factory.mktemp("site"), Fleet(kafka)
    east, south = fleet.hub("east"), fleet.hub("south")
    east.publish(cluster("east-1"))
    south.publish(cluster("south-1"))
    [entries] = code_blocks("access.md", "yaml")
    more = "- {name: south, groups: [équipe], role: viewer, hubs: [south]}\n"
    (folder / "access.yaml").write_text(entries + more)
    [command] = [each for each in code_blocks("access.md", "sh") if "--trust-proxy" in each]
    command = command.replace("\\\n", "").replace("access.yaml", str(folder / "access.yaml"))
    flags = shlex.split(command.replace("fleet.example.com", "console.fleet.test"))[4:]
    with ExitStack() as stack:
        port, database = reserve_port(until=stack), str(folder / "hub.db")
        ours = (*fleet.flags, "--db", database, "--listen", f":{port}")
        serve = stack.enter_context(Service("serve", *flags, *ours))
        proxy = OAuth2Proxy("the-proxys")
        proxy.config = (
            code_blocks("access.md", "toml")[0]
            .replace("https://sso.example.com/realms/fleet", keycloak.issuer)
            .replace("https://fleet.example.com", proxy.url)
            .replace(":8080", f":{port}")
        )
        stack.enter_context(proxy)
        eventually(lambda: probe(port, "/readyz")[0] == 200 or not serve.running)
        assert serve.running
        eventually(lambda: len(fields(database, "clusters", "name")) == 2)
        yield Site(proxy, folder / "access.yaml", database, east, south)


@pytest.fixture
def logged_in(site, browser):
    @contextmanager
    def log_in(name, path):
        with browser.new_context() as context:
            page = context.new_page()
            page.goto(site.proxy.url + path)
            page.locator("#username").fill(name)
            page.locator("#password").fill(name)
            page.keyboard.press("Enter")
            page.wait_for_url(site.proxy.url + path)
            yield page

    return log_in


def client_of(page, site):
    """With the browser's session, and free to send any header."""
    cookies = "; ".join(f"{it['name']}={it['value']}" for it in page.context.cookies(page.url))
    headers = {"Cookie": cookies, "Host": site.proxy.url.removeprefix("http://")}
    address = f"http://127.0.0.1:{site.proxy.port}"
    return httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=60)


@pytest.mark.parametrize(
    ("name", "seen"),
    [("sam", ["east-1", "south-1"]), ("ada", ["east-1"]), ("zoë", ["south-1"]), ("eve", None)],
)
def test_a_user_sees_their_scope_whatever_headers_they_forge(site, logged_in, name, seen):
    forged = {"Email": "ada@example.com", "User": "ada@example.com", "Groups": "sre"}
    forgeries = [
        {},
        {f"X-Forwarded-{header}": value for header, value in forged.items()},
        {f"x_forwarded_{header}": value for header, value in forged.items()},
    ]
    with logged_in(name, "/clusters?sort=name") as page, client_of(page, site) as client:
        text = page.locator("body").inner_text()
        assert f"{name}@example.com" in text
        assert [each for each in ("east-1", "south-1") if each in text] == (seen or [])
        for headers in forgeries:
            answer = client.get("/api/v1/clusters", headers=headers)
            assert answer.status_code == (200 if seen else 403)
            assert [row["name"] for row in answer.json().get("items", [])] == (seen or [])
        del client.headers["Cookie"]
        assert client.get("/api/v1/clusters", headers=forgeries[1]).status_code == 302


def test_an_operators_form_passes_and_another_sites_or_a_viewers_does_not(site, logged_in):
    with logged_in("sam", "/silences/add?hub=east&cluster=east-1") as page:
        page.locator("main [name=for]").fill("2h")
        page.locator("main [name=reason]").fill("a new switch")
        form = page.locator("main form[method=post]")
        action, filled = form.evaluate("it => [it.action, [...new FormData(it)]]")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator("main [role=status]")).to_contain_text("covers today: 1")

        # A sibling host is the same site, so the browser sends the proxy's cookie along.
        inputs = "".join(f'<input name="{name}" value="{value}">' for name, value in filled)
        sibling = site.proxy.url.replace("console", "sibling")
        html = f'<form method="post" action="{action}">{inputs}<button>Go</button></form>'
        page.route(f"{sibling}/", lambda route: route.fulfill(body=html, content_type="text/html"))
        page.goto(sibling)
        page.get_by_role("button").click()
        expect(page.locator("body")).to_contain_text("another origin")
    with logged_in("ada", "/") as page, client_of(page, site) as client:
        answer = client.post(
            httpx.URL(action).raw_path.decode(),
            data=dict(filled),
            headers={"Origin": site.proxy.url},
        )
        assert (answer.status_code, "only an operator" in answer.text) == (403, True)
    assert fields(site.database, "audit", "actor", "reason") == [
        ("sam@example.com", "a new switch")
    ]


def test_the_stream_and_the_page_are_live_and_the_page_outlasts_the_proxys_session(site, logged_in):
    with logged_in("ada", "/events") as page, client_of(page, site) as client:
        with client.stream("GET", "/api/v1/events/stream") as stream:
            lines = stream.iter_lines()
            next(lines)
            site.south.emit(cluster_event("south", "not-hers"))
            eventually(lambda: fields(site.database, "events", "cluster"))
            site.east.emit(cluster_event("east", "hers"))
            data = next(line for line in lines if line.startswith("data: "))
            assert json.loads(data.removeprefix("data: "))["cluster"] == "hers"
        expect(page.locator("main")).to_contain_text("hers")

        page.context.clear_cookies(name="_oauth2_proxy")
        site.east.emit(cluster_event("east", "after-the-session"))
        expect(page.locator("main")).to_contain_text("after-the-session")


def test_a_form_that_outlasts_the_proxys_session_says_so(site, logged_in):
    with logged_in("sam", "/silences/add?hub=south&cluster=south-1") as page:
        page.locator("main [name=for]").fill("2h")
        page.locator("main [name=reason]").fill("too late")
        page.context.clear_cookies(name="_oauth2_proxy")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Your login has ended")).to_be_visible()
    assert "too late" not in fields(site.database, "audit", "reason")


def test_a_page_that_is_refused_says_so_and_follows_the_access_file(site, logged_in):
    with logged_in("eve", "/clusters") as page:
        granted = "- {name: eve, users: [eve@example.com], role: viewer}\n"
        usual = site.access.read_text()
        for entries, shown in ((usual + granted, "south-1"), (usual, "no entry of the access")):
            site.access.write_text(entries)
            expect(page.locator("main")).to_contain_text(shown)
        expect(page.locator("#offline")).to_be_empty()


def test_a_page_gives_way_to_the_proxys_own_sign_in_page(site, logged_in):
    with logged_in("ada", "/clusters") as page:
        site.proxy.flags = ["--skip-provider-button=false"]
        site.proxy.restart()
        page.context.clear_cookies(name="_oauth2_proxy")
        expect(page.locator("body")).to_contain_text("Sign in with")
    site.proxy.flags = []
    site.proxy.restart()


class BrokerThatTrusts(SecureKafkaServer):
    """Checks a token's signature, issuer, audience and expiry, and ends the session with it."""

    def __init__(self, keycloak):
        super().__init__()
        self._keys = f"{keycloak.issuer}/protocol/openid-connect/certs"
        self._issuer = keycloak.tls_issuer
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={self._keys}"
        self._jvm_flags = (*self._jvm_flags, allowed)

    def _node_settings(self):
        own = {
            "oauthbearer.sasl.server.callback.handler.class": (
                f"{SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler"
            ),
            "oauthbearer.connections.max.reauth.ms": 60_000,
            "sasl.oauthbearer.jwks.endpoint.url": self._keys,
            "sasl.oauthbearer.expected.issuer": self._issuer,
            "sasl.oauthbearer.expected.audience": "kafka",
            "sasl.oauthbearer.sub.claim.name": "azp",
        }
        return super()._node_settings() | {f"listener.name.sasl.{k}": v for k, v in own.items()}


def test_kafka_takes_its_tokens_and_a_reader_outlasts_them(keycloak, tmp_path, cleanup):
    broker = cleanup.enter_context(BrokerThatTrusts(keycloak))
    broker.grant("reader", "topic", "gh-status.*", "READ")
    feed = Feed(broker, "gh-status.")
    feed.add_hub("eu", ["early"])
    [example] = [each for each in code_blocks("kafka.md", "properties") if "method=oidc" in each]
    for theirs, ours in {
        "https://sso.example.com": f"{keycloak.tls_issuer}/protocol/openid-connect",
        "/etc/kafka/cluster-ca/ca.crt": keycloak.authority.certificate,
        "/etc/kafka/cluster-ca": broker.authority.certificate,
        "/etc/kafka/user": tmp_path,
    }.items():
        example = example.replace(theirs, str(ours))
    (config := tmp_path / "kafka.properties").write_text(example)
    tail = ("tail", "--kafka", broker.sasl_bootstrap, "--kafka-config", config, "--from-beginning")
    environment = {"KAFKA_USER": "reader", "no_proxy": "127.0.0.1"}

    (tmp_path / "password").write_text(SECRET)
    refusal = fleetwire(*tail, env=environment, expect=1).stderr
    assert "Invalid client" in refusal
    assert "percent-encoded" in refusal
    assert SECRET not in refusal

    (tmp_path / "password").write_text(quote_plus(SECRET))
    with Service(*tail, env=environment) as reader:
        eventually(lambda: "early" in reader.stdout or not reader.running)
        time.sleep(2 * TOKEN_SECONDS)
        feed.write("eu", ["late"])
        eventually(lambda: "late" in reader.stdout or not reader.running)
        assert reader.running
