"""Amazon MSK's IAM login, as a Java client's `client.properties` spells it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from fleetwire_runtime.errors import Failure

MECHANISM = "AWS_MSK_IAM"
JAAS = "sasl.jaas.config"

_HANDLERS = ("sasl.client.callback.handler.class", "sasl.login.callback.handler.class")
_AWS_CLASSES = "software.amazon.msk.auth.iam."
_MODULES = (
    _AWS_CLASSES + "IAMLoginModule",
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule",
)
_OPTION = r"""\s+(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"';]+))"""
_JAAS_LINE = re.compile(rf"([\w.]+)\s+required((?:{_OPTION})*)\s*;?", re.I)
_OPTIONS = {
    "awsProfileName": "profile",
    "awsRoleArn": "role",
    "awsRoleSessionName": "session_name",
    "awsRoleExternalId": "external_id",
    "awsStsRegion": "sts_region",
}
# We never fall back to another identity, and try again by ourselves.
_WITHOUT_EFFECT = (
    "awsAddDefaultProviders",
    "awsDebugCreds",
    "awsMaxBackOffTimeMs",
    "awsMaxRetries",
)
_REGION_IN_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z]+(?:-[a-z]+)+-\d+)\.")


@dataclass(frozen=True)
class IamLogin:
    region: str | None = None
    """From a broker's name."""
    profile: str | None = None
    role: str | None = None
    session_name: str = "fleetwire"
    external_id: str | None = None
    sts_region: str | None = None


def may_be_for_iam(name: str, value: str) -> bool:
    """Of a property that is otherwise for Java clients alone."""
    return name in (JAAS, *_HANDLERS) and value.startswith((_AWS_CLASSES, *_MODULES, "${"))


def with_one_spelling(properties: Mapping[str, str]) -> dict[str, str]:
    """Either of AWS's two spellings becomes `sasl.mechanism=AWS_MSK_IAM`, with no handler."""
    ours = [name for name in _HANDLERS if properties.get(name, "").startswith(_AWS_CLASSES)]
    rest = {name: value for name, value in properties.items() if name not in ours}
    if ours and rest.get("sasl.mechanism") == "OAUTHBEARER":
        rest["sasl.mechanism"] = MECHANISM
    if rest.get("sasl.mechanism") == MECHANISM:
        return rest
    if ours or properties.get(JAAS, "").startswith(_AWS_CLASSES):
        raise Failure(f"the Kafka settings name a class of AWS's: set sasl.mechanism={MECHANISM}")
    if JAAS in properties:
        raise Failure(
            f"{JAAS} is for Java clients, and we read it only with sasl.mechanism={MECHANISM}: "
            "set sasl.username and sasl.password, or sasl.oauthbearer.method=oidc"
        )
    return rest


def iam_login(properties: Mapping[str, str]) -> IamLogin:
    region = _REGION_IN_HOST.search(properties["bootstrap.servers"].lower())
    options = _options(properties[JAAS]) if JAAS in properties else {}
    return IamLogin(region and region[1], **options)


def _options(jaas: str) -> dict[str, str]:
    line = _JAAS_LINE.fullmatch(jaas.strip())
    if line is None or line[1] not in _MODULES:
        raise Failure(f'{JAAS} must be like: {_MODULES[0]} required awsProfileName="NAME";')
    options = {}
    for name, *spellings in re.findall(_OPTION, line[2]):
        if name in _OPTIONS and any(spellings):
            options[_OPTIONS[name]] = "".join(spellings)
        elif name in _OPTIONS:
            raise Failure(f"{JAAS}: {name} is empty")
        elif name not in _WITHOUT_EFFECT:
            raise Failure(
                f"{JAAS}: {name} is not one of {', '.join(_OPTIONS)}; "
                "keys and a region go in AWS's own variables, or in a profile"
            )
    return options
