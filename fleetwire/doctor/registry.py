"""The schema registry: reach, login, and whether it takes our schemas. Nothing is registered."""

from collections.abc import Iterator
from contextlib import suppress

from fleetwire.doctor.findings import Check, Finding, Role
from fleetwire.doctor.replicas import some_of
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.errors import Failure, UsageError
from fleetwire_runtime.kafka import registry_settings as names
from fleetwire_runtime.schema_registry import SchemaRegistry
from fleetwire_schemas.avro_schema import schema_text, subject_of
from fleetwire_schemas.catalog import HUB_EVENTS
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.formats import BodyFormat

_REACH, _LOGIN, _SUBJECTS = (Check("registry", name) for name in ("reach", "login", "subjects"))
_UNUSED_ID = 2**31 - 1
_LOG_IN = f"put {names.LOGIN} or {names.TOKEN} in --kafka-config, for a user who may read"
_CAUSES = (
    ("HTTP 401", "login", _LOG_IN),
    ("HTTP 403", "login", _LOG_IN),
    ("CERTIFICATE_VERIFY", "TLS", f"set {names.CA}, and use a name that its certificate has"),
    ("ALERT", "login", f"set {names.CERTIFICATE} and {names.KEY} to a pair that it trusts"),
)
_OTHER_CAUSE = ("reach", "check --schema-registry, and any firewall or NetworkPolicy on the way")


def check_registry(settings: ExportSettings, role: Role) -> Iterator[Finding]:
    writes_avro = settings.format is BodyFormat.AVRO and role != Role.SERVE
    try:
        properties = settings.kafka.registry()
    except UsageError:
        raise
    except Failure:  # in --kafka-config, so the check of Kafka's settings has said it
        return
    if not properties:
        if writes_avro:
            yield _REACH.skipped("none is set, so only Fleetwire's own readers know the schemas")
    elif role == Role.EXPORT and not writes_avro:
        yield _REACH.skipped("an exporter uses it only with --format avro")
    else:
        try:
            yield from _examine(SchemaRegistry(lambda: properties), properties, writes_avro)
        except Failure as failure:
            cause = str(failure)
            name, fix = next((rest for sign, *rest in _CAUSES if sign in cause), _OTHER_CAUSE)
            yield Check("registry", name).failed(failure, fix)


def _examine(
    registry: SchemaRegistry, properties: dict[str, str], writes_avro: bool
) -> Iterator[Finding]:
    """Asks what the exporter or a reader would, since a user may have the right to no more."""
    ours = {subject_of(model): schema_text(model) for model in HUB_EVENTS.models}
    if writes_avro:
        new = {name: text for name, text in ours.items() if not registry.has(name, text)}
    else:
        with suppress(Malformed):  # "no such schema" is the answer of a registry that works
            registry.schema(_UNUSED_ID)
    yield _REACH.ok(f"{properties[names.URL]} answers")
    if weak := list(names.registry_weaknesses(properties)):
        yield _LOGIN.warning("; ".join(weak), "use https")
    elif properties.keys() & {names.LOGIN, names.TOKEN, names.CERTIFICATE}:
        yield _LOGIN.ok("it is accepted")
    else:
        yield _LOGIN.skipped("none is set")
    if writes_avro:
        yield _subjects(registry, new, len(ours))


def _subjects(registry: SchemaRegistry, new: dict[str, str], total: int) -> Finding:
    if not new:
        return _SUBJECTS.ok(f"all {total} have this release's schema")
    refused = {name: why for name, text in new.items() if (why := registry.objection(name, text))}
    if refused:
        return _SUBJECTS.failed(
            f"it would refuse {some_of(list(refused))}: {next(iter(refused.values()))}",
            "give those subjects the compatibility BACKWARD, or delete the versions that "
            "Fleetwire did not write",
        )
    return _SUBJECTS.ok(
        f"{len(new)} of {total} are still to be registered, and are compatible; "
        "the right to write shows only when the exporter starts"
    )
