import pytest

from fleetwire_exporter.kinds import messages, redaction
from fleetwire_exporter.kinds.messages import MAX_MESSAGE_CHARS, clean_message

SECRET = "s3cr3tValue9"


@pytest.fixture(autouse=True, params=["as shipped", "plain"])
def _both_ways(request, monkeypatch):
    """Every test also runs with no cache, and with each pattern tried on each text."""
    if request.param == "plain":
        always = [("", pattern) for _, pattern in redaction._CREDENTIALS]
        monkeypatch.setattr(redaction, "_CREDENTIALS", always)
        monkeypatch.setattr(messages, "_cleaned_before", messages._cleaned)


@pytest.mark.parametrize(
    "text",
    [
        f'Login to the console with user: "kubeadmin", and password: "{SECRET}"',
        f'msg="Login with user: \\"kubeadmin\\", and password: \\"{SECRET}\\""',
        f'password: "two words {SECRET}"',
        f"aws_secret_access_key = {SECRET}",
        f"AZURE_CLIENT_SECRET={SECRET}",
        f'{{"auths":{{"registry.example.com":{{"auth":"{SECRET}"}}}}}}',
        f"Authorization: Bearer {SECRET}",
        f"authorization: Basic {SECRET}",
        f"GET https://admin:{SECRET}@vcenter.example.com/sdk failed",
        f"GET https://admin:p@ss{SECRET}@vcenter.example.com/sdk failed",
        f"https://store.example.com/x?sv=1&sig={SECRET}",
        f"oc login --token {SECRET}",
        f"client-key-data: {SECRET}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n-----END RSA PRIVATE KEY-----",
        f"-----BEGIN PRIVATE KEY-----\n{SECRET}",
        f"got eyJhbGciOiJSUzI1NiJ9.{SECRET}.c2ln back",
        f"sha256~{SECRET}{SECRET}",
        f"a line of a key: {SECRET * 6}",
        f"clone https://ghp_{SECRET}0123456789abcdefghijABCDEFGHIJ@git.example/x.git failed",
        f"clone https://{SECRET}@git.example/x.git failed",
        *(
            f"the server refused {prefix}{SECRET * 3}"
            for prefix in ("ghs_", "github_pat_", "glpat-", "xoxb-", "hvs.", "AIza", "sk-", "npm_")
        ),
        f"POST https://hooks.slack.com/services/T01/B01/{SECRET}",
        f"https://user:S3/{SECRET}@proxy.example:3128",
        f"https://user:{SECRET}/S3#?@proxy.example:3128",
        f'{{"name":"DB_PASSWORD","value":"{SECRET}"}}',
        f'{{\\"name\\": \\"API_TOKEN\\", \\"value\\": \\"{SECRET}\\"}}',
        f'{{"value":"{SECRET}","name":"DB_PASSWORD"}}',
        f"- name: DB_PASS\n  value: {SECRET}",
        f'v1.EnvVar{{Name:"SIGNING_KEY", Value:"{SECRET}", ValueFrom:nil}}',
        f"[map[name:password value:{SECRET}]]",
        f'Invalid value: "{SECRET}": platform.vsphere.password',
        f'platform.vsphere.password: Invalid value: "{SECRET}": too short',
        f'msg="pullSecret: Invalid value: \\"{SECRET}\\": not JSON"',
        f'data[ca.crt]: Invalid value: "{SECRET}"',
        f"DB_PASS={SECRET}",
        f"cloud-credentials={SECRET}",
        f"sent authorization {SECRET}",
        f'oc login --password "{SECRET}',
        f"oc login --password a'{SECRET}",
        f"the key is v1.{SECRET * 6}",
        f'httpProxy: Invalid value: "user:{SECRET}@proxy.example:3128"',
        f"http://user:12345/{SECRET}@proxy.example:3128",
        f"admin:{SECRET}@tcp(db:3306)/app",
        f"ipmitool -U admin -P {SECRET}",
        f"password '{SECRET}' was rejected",
        f"the password is {SECRET}",
        f'{{"tls.key":"{SECRET}"}}',
        f"Cookie: a=b; session={SECRET}",
        f"dbPass: {SECRET}",
        f"Server=a;Uid=b;Pwd={SECRET}",
        f"oc login -u admin -p {SECRET}",
        f"podman login -u admin -p='a {SECRET}' quay.example",
        f"sshpass -p{SECRET} ssh a",
        f"curl -u admin:{SECRET} https://a.example",
        f"failed to fetch token: {SECRET} is expired",
        f"Authorization: {SECRET}",
        "filler " * 2000 + f"token={SECRET} " + "filler " * 100,
    ],
)
def test_a_credential_is_redacted(text):
    assert SECRET not in clean_message(text)
    assert "[redacted]" in clean_message(text)


@pytest.mark.parametrize(
    "text",
    [
        "password: swordfish",
        "sent Bearer swordfish",
        "token: swordfish was refused",
        "failed to check the password: swordfish is too short",
        "failed to fetch token: swordfish",
        "failed to fetch token: connection refused; token=swordfish",
    ],
)
def test_a_credential_may_be_a_plain_word(text):
    assert clean_message(text) == text.replace("swordfish", "[redacted]")


def test_aws_keys_and_account_numbers_are_redacted():
    text = "User: arn:aws:iam::123456789012:user/ci with AKIA" + "X" * 16 + " is not authorized"
    assert (
        clean_message(text)
        == "User: arn:aws:iam::[redacted]:user/ci with [redacted] is not authorized"
    )


@pytest.mark.parametrize(
    "text",
    [
        "NonCompliant; violation - secrets [pull-secret] not found in namespace default",
        "failed to fetch token: connection refused",
        'failed to get secret: secrets "pull-secret" not found',
        'cannot refresh the token: Post "https://sso.example/token": dial tcp: i/o timeout',
        "failed to get credentials: NoCredentialProviders: no valid providers in chain",
        "error verifying signature: crypto/rsa: verification error",
        "invalid token: expired",
        "bearer authentication failed: authorization required",
        "invalid bearer token: token has expired",
        "invalid username/password: authentication required",
        "failed to load credentials: AWS credentials not found",
        "Cluster operator cloud-credential: Degraded is True",
        "secret: pull-secret not found, and the password is wrong",
        "Get https://a.example/compute/v1/projects/a/regions/b/targetPools/c/instanceGroups/d1",
        "pull release:4.18@sha256:0a for mailto:a@b.example",
        "platform.vsphere.password: Required value",
        'spec.pullSecretRef.name: Invalid value: "A": must be lower case',
        'Invalid value: "A": spec.pullSecretRef.name',
        '{"name":"REGION","value":"eu"},{"name":"TOKEN","valueFrom":{}}',
        "mkdir -p /tmp/a && oc patch a -p {} && BYPASS=1 PWD=/root make",
        "pull https://registry.example:5000/a/b@sha256:0a from ssh://git@a.example/b",
        "Platform credentials passed authentication check",
        "image registry.example.com/release@sha256:" + "0a" * 32 + " is missing",
        "Get https://api.example.com:6443/healthz: timeout; {{ 6 * 7 }} 集群",
    ],
)
def test_ordinary_text_is_left_as_it_is(text):
    assert clean_message(text) == text


def test_control_characters_and_colours_are_dropped():
    assert clean_message("a\x00b\x1b[31mc\x1b[0m\nd") == "abc\nd"


@pytest.mark.parametrize(
    "unit", ["word ", "x", "://a:", "password", 'token="', "A1+", "login ", "name:", "value:"]
)
def test_a_huge_message_is_capped(unit):
    assert 0 < len(clean_message(unit * 300_000)) <= MAX_MESSAGE_CHARS


def test_a_long_log_keeps_its_first_and_last_lines():
    cleaned = clean_message("the first line\n" + "a line\n" * 9000 + "the cause")
    assert cleaned.startswith("the first line")
    assert cleaned.endswith("a line\nthe cause")
