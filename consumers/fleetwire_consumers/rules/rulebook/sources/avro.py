"""The Avro options of `ansible.eda.kafka`, for records that are no CloudEvents."""

import json
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.schema import Keys
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_runtime.kafka import registry_settings as names
from fleetwire_runtime.schema_registry import SchemaRegistry
from fleetwire_schemas.cloudevent import Malformed

NOT_SUPPORTED = (
    "schema_registry_oauth_client_id",
    "schema_registry_oauth_client_secret",
    "schema_registry_oauth_token_url",
    "schema_registry_oauth_scope",
    "schema_ssl_password",
)


class RegistryKeys(Keys):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    schema_registry_url: str | None = None
    schema_registry_basic_auth: str | None = None
    schema_registry_bearer_token: str | None = None
    schema_registry_ssl: bool = True
    schema_ssl_cafile: str | None = None
    schema_ssl_certfile: str | None = None
    schema_ssl_keyfile: str | None = None

    def registry_properties(self, kafkas: dict[str, str | None]) -> dict[str, str]:
        """`kafkas` are Kafka's own TLS files, which stand in for those that are not given."""
        if not (url := self.schema_registry_url):
            return {}
        found = {
            names.URL: url,
            names.LOGIN: self.schema_registry_basic_auth,
            names.TOKEN: self.schema_registry_bearer_token,
        }
        if self.schema_registry_ssl and url.lower().startswith("https:"):
            found[names.CA] = self.schema_ssl_cafile or kafkas["cafile"]
            found[names.CERTIFICATE] = self.schema_ssl_certfile or kafkas["certfile"]
            found[names.KEY] = self.schema_ssl_keyfile or kafkas["keyfile"]
        return {name: value for name, value in found.items() if value}


class AvroBodies:
    def __init__(self, schema: Path | dict[str, Any] | None, kafka: KafkaSettings, at: Document):
        """`at` is where the schema is named. Raises `Failure`."""
        from fleetwire_schemas import avro  # loads fastavro

        if isinstance(schema, Path):
            beside = at.path.parent / schema.expanduser()
            schema = Document.read(beside if beside.exists() else schema).data
        self._schema = None if schema is None else json.dumps(schema)
        self._look_up = SchemaRegistry(kafka.registry).schema if kafka.registry() else None
        self._decode = avro.plain_as_json
        try:
            if self._schema:
                avro.check_schema(self._schema)
        except Malformed as error:
            raise Failure(at.say(str(error))) from None

    def as_json(self, value: bytes) -> bytes:
        """Raises `Malformed`, or `Unavailable` while the registry cannot be asked."""
        return self._decode(value, self._schema, self._look_up)
