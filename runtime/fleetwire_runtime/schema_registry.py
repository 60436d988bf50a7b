"""A client of Confluent's schema registry API, which Apicurio serves too."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka import registry_settings as names
from fleetwire_runtime.text import one_line
from fleetwire_schemas.cloudevent import Malformed

_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_TIMEOUT_SECONDS = 5.0
_MAX_ANSWER_BYTES = 1024 * 1024
_NO_SUCH_SUBJECT, _NO_SUCH_VERSION, _NO_SUCH_SCHEMA = 40401, 40402, 40403
_NOTHING_TO_COMPARE = (_NO_SUCH_SUBJECT, _NO_SUCH_VERSION)
_REFUSED_FOR_GOOD = (409, 422)


class SchemaRegistry:
    """`settings` is called for each request, so a rotated secret needs no restart."""

    def __init__(self, settings: Callable[[], Mapping[str, str]]) -> None:
        self._settings = settings
        self._schemas: dict[int, str] = {}

    def register(self, subject: str, schema: str) -> int:
        """The schema's id. One that is there already takes no right to write."""
        path = f"/subjects/{quote(subject, safe='')}"
        status, answer = self._ask(path, {"schema": schema})
        if status == 404:
            status, answer = self._ask(f"{path}/versions", {"schema": schema})
        if status in _REFUSED_FOR_GOOD:
            cause = one_line(str(answer.get("message", status)))[:300]
            raise Failure(f"the schema registry at {self._url} refuses {subject}: {cause}")
        schema_id = answer.get("id")
        if status != 200 or not isinstance(schema_id, int) or not 0 <= schema_id < 2**32:
            raise self._unexpected(status)
        return schema_id

    def has(self, subject: str, schema: str) -> bool:
        status, answer = self._ask(f"/subjects/{quote(subject, safe='')}", {"schema": schema})
        if status != 200 and answer.get("error_code") not in (_NO_SUCH_SUBJECT, _NO_SUCH_SCHEMA):
            raise self._unexpected(status)
        return status == 200

    def objection(self, subject: str, schema: str) -> str | None:
        """Why it would not be registered, by the subject's compatibility rule. Changes nothing."""
        path = f"/compatibility/subjects/{quote(subject, safe='')}/versions"
        status, answer = self._ask(f"{path}?verbose=true", {"schema": schema})
        if status in (404, 405):  # an older registry compares only with a version that is named
            status, answer = self._ask(f"{path}/latest?verbose=true", {"schema": schema})
        if answer.get("is_compatible") is True or answer.get("error_code") in _NOTHING_TO_COMPARE:
            return None
        if status not in (200, *_REFUSED_FOR_GOOD):
            raise self._unexpected(status)
        cause = answer.get("messages") or answer.get("message") or "it is not compatible"
        return one_line(str(cause))[:300]

    def schema(self, schema_id: int) -> str:
        """Raises `Malformed` only where asking again cannot help, and else `Unavailable`."""
        if schema_id not in self._schemas:
            self._schemas[schema_id] = self._fetch(schema_id)
        return self._schemas[schema_id]

    @property
    def _url(self) -> str:
        return self._settings().get(names.URL, "").rstrip("/")

    def _fetch(self, schema_id: int) -> str:
        if not self._url:
            raise Malformed(
                f"its Avro schema (id {schema_id}) is not this release's, and is kept in a "
                "schema registry: give --schema-registry URL"
            )
        status, answer = self._ask(f"/schemas/ids/{schema_id}")
        # A bare 404 is a wrong path or a proxy's answer, and says nothing of the schema.
        if status == 404 and answer.get("error_code") == _NO_SUCH_SCHEMA:
            raise Malformed(f"the schema registry at {self._url} has no schema {schema_id}")
        if status != 200 or not isinstance(schema := answer.get("schema"), str):
            raise self._unexpected(status)
        return schema

    def _ask(self, path: str, body: object = None) -> tuple[int, dict[str, Any]]:
        import urllib3  # most readers never ask

        from fleetwire_runtime.tls import client_context

        settings = self._settings()
        headers = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE, **_login(settings)}
        secure = self._url.lower().startswith("https:")
        try:
            with urllib3.PoolManager(
                ssl_context=client_context(settings.get(names.CA)) if secure else None,
                cert_file=settings.get(names.CERTIFICATE),
                key_file=settings.get(names.KEY),
                timeout=_TIMEOUT_SECONDS,
                retries=False,  # and so no redirects, which could carry the login elsewhere
            ) as pool:
                response = pool.request(
                    "POST" if body else "GET",
                    self._url + path,
                    body=json.dumps(body) if body else None,
                    headers=headers,
                    preload_content=False,
                )
                with response:
                    return response.status, _as_object(response.read(_MAX_ANSWER_BYTES))
        except (urllib3.exceptions.HTTPError, OSError) as error:
            # Without the connection's address in memory, so that one fault is logged once.
            raise self._unavailable(re.sub(r"<[^>]*>:? ?", "", str(error))) from None

    def _unexpected(self, status: int) -> Unavailable:
        if status in (401, 403):
            return self._unavailable(f"HTTP {status}; check {names.LOGIN} or {names.TOKEN}")
        wrong_place = status < 500 and status not in (408, 429)
        hint = "; is it a registry? Apicurio's URL ends in /apis/ccompat/v7" if wrong_place else ""
        return self._unavailable(f"HTTP {status}{hint}")

    def _unavailable(self, cause: str) -> Unavailable:
        return Unavailable(f"cannot use the schema registry at {self._url}: {one_line(cause)}")


def _login(settings: Mapping[str, str]) -> dict[str, str]:
    if names.TOKEN in settings:
        return {"Authorization": f"Bearer {settings[names.TOKEN]}"}
    from urllib3 import make_headers

    return make_headers(basic_auth=settings.get(names.LOGIN), basic_auth_encoding="utf-8")


def _as_object(answer: bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(answer)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
