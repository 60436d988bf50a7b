"""Tells why the hub refused a write by field paths and causes alone.

The hub's own words quote values, at times a whole object, so none of them is passed on: only
names that stand at a known place in a known sentence, and phrases from a list of ours.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus

import msgspec

_MOST_CAUSES = 10
_NAME = r"[-\w.:/@]{1,253}"
_PATH = r"[-\w./\[\]…]{1,200}"
_LIST_KEY = re.compile(r'\[\w*=(?:"(?:[^"\\]|\\.)*"|[^\]"])*\]')  # as in containers[name="x"]

_CAUSES = {
    "FieldValueRequired": "a value is required",
    "FieldValueInvalid": "invalid value",
    "FieldValueTypeInvalid": "wrong type",
    "FieldValueNotSupported": "unsupported value",
    "FieldValueDuplicate": "duplicate value",
    "FieldValueNotFound": "not found",
    "FieldValueForbidden": "forbidden",
    "FieldValueTooLong": "too long",
    "FieldValueTooMany": "too many items",
}
_PHRASES = (
    "field is immutable",
    "illegal base64 data",
    "quantities must match the regular expression",
    "exceeded quota",
    "violates PodSecurity",
    "it is being terminated",
    "the object has been modified",
    "Precondition failed",
    "attempting to grant RBAC permissions not currently held",
    "cannot set an ownerRef on a resource you can't delete",
    "cannot set blockOwnerDeletion",
)
_FORBIDDEN = rf'\A(?:{_NAME} (?:"{_NAME}" )?is forbidden: )?'
_WEBHOOK = rf"{_FORBIDDEN}(?:Internal error occurred: )?"
# The first group of each is what is told.
_SENTENCES = [
    re.compile(pattern)
    for pattern in (
        rf'\A({_NAME} "{_NAME}" (?:not found|already exists))\Z',
        rf'{_FORBIDDEN}(User "{_NAME}" cannot [a-z]+ resource "{_NAME}" in API group "[-\w.]*"'
        rf'(?: in the namespace "{_NAME}"| at the cluster scope)?)',
        rf'{_WEBHOOK}(admission webhook "{_NAME}" denied the request)',
        rf'{_WEBHOOK}(failed calling webhook "{_NAME}")',
        rf"{_FORBIDDEN}(ValidatingAdmissionPolicy '{_NAME}') ",
    )
]
# A server-side apply is checked against the schema first, and then has one fault to a line.
_NOT_TYPED = re.compile(r"\Afailed to create typed \w+ object \([^)]*\): (?:errors:\n)?")
_TYPE_FAULT = re.compile(
    rf"(?m)^ *({_PATH}: (?:field not declared in schema|duplicate entries|expected [a-z]+))"
)
_UNKNOWN_FIELDS = re.compile(r'strict decoding error: ((?:(?:, )?\w+ field "[^"]*")+)\Z')
_UNKNOWN_FIELD = re.compile(rf'(?:unknown|duplicate) field "{_PATH}"')
_WRONG_TYPE = re.compile(rf"into Go struct field ({_PATH}) of type ([\w.\[\]]{{1,60}})\Z")
_NOT_CONVERTED = "failed to convert new object"
_MANAGER = re.compile(rf'conflict with "{_NAME}"')
_NO_JOIN = "cannot add/remove the resource to/from ManagedClusterSet"


class _Cause(msgspec.Struct):
    reason: str = ""
    message: str = ""
    field: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []


class _Status(msgspec.Struct):
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)


def explain_refusal(code: int, answer: bytes) -> tuple[int, str]:
    """The status to go by, and what may be told."""
    status = _decoded(answer)
    # A manifest that does not fit the schema gets a 500, and yet is the sender's fault.
    if _NOT_TYPED.match(status.message) or _NOT_CONVERTED in status.message:
        code = HTTPStatus.BAD_REQUEST
    told = list(dict.fromkeys(_findings(status)))
    if len(told) > _MOST_CAUSES:
        told[_MOST_CAUSES:] = [f"and {len(told) - _MOST_CAUSES} more"]
    withheld = "its words may quote values; kubectl with --dry-run=server shows them on the hub"
    return code, f"the hub answered {code}: {'; '.join(told) or withheld}"


def _decoded(answer: bytes) -> _Status:
    with suppress(ValueError):
        return msgspec.json.decode(answer, type=_Status)
    return _Status()


def _findings(status: _Status) -> Iterator[str]:
    message = status.message
    if start := _NOT_TYPED.match(message):
        yield from _TYPE_FAULT.findall(_LIST_KEY.sub("[…]", message[start.end() :]))
        return
    yield from (found[1] for each in _SENTENCES if (found := each.search(message)))
    if wrong := _WRONG_TYPE.search(message):
        yield f"{wrong[1]}: expected {wrong[2]}"
    if unknown := _UNKNOWN_FIELDS.search(message):
        yield from _UNKNOWN_FIELD.findall(unknown[1])
    for cause in status.details.causes:
        # "patch" stands for the whole request.
        if re.fullmatch(_PATH, field := _LIST_KEY.sub("[…]", cause.field)) and field != "patch":
            manager = _MANAGER.match(cause.message)
            yield f"{field}: {manager[0] if manager else _CAUSES.get(cause.reason, 'refused')}"
    yield from (phrase for phrase in _PHRASES if phrase in message)
    if _NO_JOIN in message:
        yield "the agent needs create on managedclustersets/join"
