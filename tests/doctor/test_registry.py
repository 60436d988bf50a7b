import json
from base64 import b64encode

import pytest

from fleetwire_schemas.avro_schema import schema_text, subject_of
from fleetwire_schemas.catalog import HUB_EVENTS
from tests.doctor.support import assert_only_fault, examine, with_status
from tests.ecosystem.registry import Registry
from tests.security.roles import config_file
from tests.servers.certificates import CertificateAuthority

AVRO = ("--format", "avro")
BOTH = pytest.mark.parametrize("flags", [(), AVRO], ids=["reader", "exporter"])


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


def test_subjects_that_are_new_older_and_this_releases(registry):
    def subjects():
        return with_status("ok", examine("--schema-registry", registry.url, *AVRO))[
            "registry subjects"
        ]["detail"]

    first, second, *rest = HUB_EVENTS.models
    registry.add(subject_of(first), schema_text(first))
    older = json.loads(schema_text(second)) | {"doc": "of another release"}
    registry.add(subject_of(second), json.dumps(older))
    assert subjects().startswith(f"{len(rest) + 1} of {len(rest) + 2} are still to be registered")
    assert len(registry.schemas) == 2
    for model in (second, *rest):
        registry.add(subject_of(model), schema_text(model))
    assert subjects().startswith("all ")


def test_a_subject_that_would_refuse_our_schema(registry):
    subject = subject_of(next(iter(HUB_EVENTS.models)))
    registry.add(subject, json.dumps({"type": "record", "name": "Theirs", "fields": []}))
    findings = examine("--schema-registry", registry.url, *AVRO)
    assert_only_fault(findings, "registry subjects", says=subject, fix="BACKWARD")


@BOTH
def test_a_wrong_path_or_an_outage(registry, flags):
    findings = examine("--schema-registry", registry.url.split("/apis")[0], *flags)
    assert_only_fault(findings, "registry reach", says="ccompat", fix="--schema-registry")
    registry.outage = 503
    findings = examine("--schema-registry", registry.url, *flags)
    assert_only_fault(findings, "registry reach", says="503", fix="--schema-registry")


@BOTH
def test_tls_and_a_login(kafka, tmp_path, flags):
    authority = CertificateAuthority(tmp_path)
    properties = {"bootstrap.servers": kafka.bootstrap}

    def with_also(name, value):
        properties[f"schema.registry.{name}"] = value
        findings = examine("--kafka-config", config_file(tmp_path / "kafka", properties), *flags)
        assert "hunter" not in str(findings)
        return findings

    with Registry(authority.issue_server()) as registry:
        registry.login = f"Basic {b64encode(b'eu:hunter2').decode()}"
        findings = with_also("url", registry.url)
        assert_only_fault(findings, "registry TLS", says="verify", fix="ssl.ca.location")
        properties["schema.registry.ssl.ca.location"] = authority.certificate
        findings = with_also("basic.auth.user.info", "eu:hunter3")
        assert_only_fault(findings, "registry login", says="401", fix="basic.auth.user.info")
        assert with_also("basic.auth.user.info", "eu:hunter2")["registry login"]["status"] == "ok"
