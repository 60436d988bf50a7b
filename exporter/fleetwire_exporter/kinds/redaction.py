"""Finds credentials in free text, by the name or the command before them, or by their shape."""

import re

REDACTED = "[redacted]"

_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret|token|credentials?|\bauth|\bsig|signature"
    r"|key-data|tls\.key|dockerconfigjson"
    r"|(?<=[\w.-][_.-])(?:pass|pwd|pw)|(?-i:(?<=[a-z])(?:Pass|Pwd)|(?<=[A-Z]_)KEY|PGPASS)"
    r"|(?:api|access|account|private|secret)[-_ ]?key(?:[-_ ]?id)?)"
)
_QUOTED = r"""\\+"[^"\n]*"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
_VALUE = rf"""(?:{_QUOTED}|[^\s"']+)"""
_WORD = rf"(?:{_QUOTED}|\S+)"  # of a command line
_QUOTE = r"""\\*["']?"""
_IS = rf"{_QUOTE}[ \t]*[:=][ \t]*"

# As in a container's `env`, in JSON, YAML or Go's own print.
_NAMED = rf"\bname{_IS}{_QUOTE}[\w.-]{{0,80}}{_NAME}{_QUOTE}"
_THEN = r"(?:[\s,]|\\n){1,40}" + _QUOTE
# As Kubernetes tells of a field.
_REJECTED = r"(?:Invalid|Unsupported|Duplicate) value:[ ]"
_FIELD = rf"(?:{_NAME}\]?|\b(?:string)?data(?:\.[\w.-]+|\[[^\]\s]+\]))"

_TOKENS = (
    r"gh[pousr]_\w{20,}|github_pat_\w{20,}|gl(?:pat|dt|rt|ptt|cbt)-[\w.-]{16,}|ATATT[\w=-]{20,}",
    r"xox[a-z]-[\w-]{10,}|xapp-[\w-]{10,}|hv[sbr]\.[\w-]{20,}|AGE-SECRET-KEY-\w{20,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",
    r"(?:npm|hf|dop_v1|dckr_pat|glsa|glc|[sr]k_(?:live|test))_[\w=-]{20,}|pypi-Ag[\w-]{20,}",
    r"sk-(?:(?:proj|ant)-[\w-]{20,}|[A-Za-z0-9]{20,})|SG\.[\w-]{16,}\.[\w-]{16,}",
    r"eyJ[\w-]{8,}\.[\w-]+\.[\w-]*|sha256~[\w-]{20,}",
)

# Go's errors are chained with colons, so "token:" is often followed by a cause, and no token.
_CAUSE = re.compile(
    r"(?i:connection|context|dial|timeout|timed|deadline|not|no|none|null|nil|missing|empty|eof"
    r"|expired|invalid|unsupported|duplicate|unauthorized|forbidden|denied|required|unknown"
    r"|unexpected|unable|cannot|could|failed|failure|error|permission|access|must|the|x509|tls"
    r"|oauth2|bearer|basic|true|false|authentication|token|signature|credentials"
    r"|[a-z][a-z.-]{0,60}(?= not found)|secrets?(?= \\*\")|(?:get|post|put)(?= \\*\"http)"
    r"|[45]\d\d(?= [a-z]))(?:[:;,.]?(?:\s|\Z))"
)

# By a keyword in lower case, as a prefilter: it halves the cost of a message, as most have none.
# Group 1 of each pattern is the harmless part before the secret, and is kept.
_WRITTEN = {
    "-----begin": [
        r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)"
    ],
    "@": [
        # A password may hold a slash, but a port and a path are none.
        r"""(://)[^/\s:@\[]*:(?:(?!\d{1,5}[/?#])[^\s"]{1,200}|[^/\s]+)(?=@)""",
        r"""(://[^/\s:@\[]*:)[^\s"]{1,200}(?=@[\w.-]+:\d{1,5}\b)""",
        r"""((?<![\w/:@.\[-])(?!mailto:)[\w.-]{1,64}:)[^\s:@/"'\[]{1,200}(?=@(?!sha\d)\w)""",
        r"""(https?://)[^/\s:@"'\[]+(?=@)""",
    ],
    "slack": [r"(hooks\.slack\.com/\w+/)[\w/]+"],
    "authorization": [
        r"(?i)(authorization\W{1,6}(?:bearer|basic|token)\W{1,2})[\w.~+/=-]+",
        rf"(?i)(authorization\W{{1,8}})(?!{_CAUSE.pattern})[\w.~+/=-]{{8,}}",
    ],
    "bearer": [rf"(?i)(\bbearer\s+)(?!{_CAUSE.pattern})[\w.~+/=-]{{8,}}"],
    "cookie": [r"""(?i)(\bcookie: ?[\w.-]+=)[^\n"']+"""],
    "value": [
        rf"(?i)({_NAMED}{_THEN}value{_IS})(?!,){_VALUE}",
        rf"(?i)(\bvalue{_IS})(?:{_QUOTED}|[^\s,]{{1,200}})(?={_THEN}{_NAMED}(?![\w.-]))",
        rf"(?i)({_FIELD}: {_REJECTED})(?:{_QUOTED}|[^\s:]+)",
        rf"(?i)({_REJECTED})(?:{_QUOTED}|[^\s:]+)(?=: [\w.\[\]-]{{0,200}}?{_FIELD}(?![\w.]\w))",
    ],
    "--": [rf"(?i)(--[\w-]{{0,40}}(?:password|passwd|\bpass|token|secret|api-?key)[ \t]+){_WORD}"],
    " -": [
        rf"(\b(?:(?:login|mysql\w*)\b[^\n|;&]{{0,200}}?|sshpass) -p[ =]?){_VALUE}",
        rf"(\bipmitool\b[^\n|;&]{{0,200}}? -P ?){_VALUE}",
        r"""( (?:-u|--user|--proxy-user|--[\w-]{0,10}creds)[ =]["']?[^\s:"']+:)[^\s"']+""",
    ],
    "=": [rf"(?i)((?:\bpass|; ?pwd)=){_VALUE}"],
    "password ": [rf"(?i)(\bpassword (?:is )?)(?:{_QUOTED}|(?<=is )[a-z]*\d\S*)"],
    "": [rf"()\b(?:{'|'.join(_TOKENS)})"],
}
_CREDENTIALS = [(keyword, re.compile(each)) for keyword in _WRITTEN for each in _WRITTEN[keyword]]
_AFTER_A_NAME = re.compile(rf"(?i)((?:{_NAME}|authorization){_IS})({_VALUE})")
_LOOKALIKES = [
    re.compile(pattern)
    for pattern in (
        r"(arn:aws[\w-]{0,12}:[\w-]{0,40}:[\w-]{0,40}:)\d{12}",
        # Bare base64, such as the lines of a key whose first line was cut off. Not hex digests,
        # nor a URL's path from its host's last label on.
        r"()(?<![\w+/])(?!(?<=\.)[a-z]{2,12}/)"
        r"(?=[\w+/]{0,60}[A-Z])(?=[\w+/]{0,60}\d)[A-Za-z0-9+/]{60,}={0,2}",
    )
]
_NAMES_A_SECRET = re.compile(rf"(?i){_NAME}$")

_FAILURE = re.compile(
    r"(?i)\b(?:failed|unable|cannot|could not|couldn't|error) [^:\n]{1,60} "
    r"(?:token|secret|credentials?|signature): \Z"
)
_OPERATOR = "operator cloud-credential: "  # of OpenShift, and then its status
_PROSE = re.compile(r"(?:[a-z/]{1,15}|[A-Z]{2,4}|(?:[A-Z][a-z]+)+):? \S")


def redacted(text: str) -> str:
    text = _without_credentials(text)
    for pattern in _LOOKALIKES:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def holds_a_credential(text: str) -> bool:
    return _without_credentials(text) != text


def names_a_secret(name: str) -> bool:
    return _NAMES_A_SECRET.search(name) is not None


def _without_credentials(text: str) -> str:
    lowered = text.lower()
    for keyword, pattern in _CREDENTIALS:
        if keyword in lowered:
            text = pattern.sub(rf"\1{REDACTED}", text)
    return _AFTER_A_NAME.sub(_unless_a_cause, text)


def _unless_a_cause(found: re.Match[str]) -> str:
    text, start = found.string, found.start(2)
    after_a_failure = _FAILURE.search(text, max(0, start - 100), start)
    is_cause = _CAUSE.match(text, start) or (after_a_failure and _PROSE.match(text, start))
    if text.endswith(_OPERATOR, 0, start):
        return found[0]
    return found[0] if is_cause and found[1].endswith(": ") else found[1] + REDACTED
