from contextlib import closing

import pytest
import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import tables
from fleetwire_consumers.rules.store import tables as rule_tables
from fleetwire_consumers.storage.database import Database
from tests.doctor.support import assert_only_fault, examine, with_status


def migrated(location, *statements):
    with closing(Database(location)) as database:
        tables.migrate(database)
        rule_tables.migrate(database)
        with database.writing() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)
    return location


def changed(url, **parts):
    return sa.make_url(url).set(**parts).render_as_string(hide_password=False)


def test_an_empty_database_passes_and_stays_empty(postgres_url, tmp_path):
    for location in (postgres_url, tmp_path / "new.db"):
        assert {each["status"] for each in examine("--db", location).values()} == {"ok"}
    assert not list(tmp_path.iterdir())
    with closing(Database(postgres_url)) as database, database.reading() as connection:
        assert not sa.inspect(connection).get_table_names()


def test_a_current_database_passes(database):
    findings = examine("--db", migrated(database))
    assert with_status("ok", findings) == findings
    assert findings["database tables"]["detail"] == "up to date"


@pytest.mark.parametrize("component", ["storage", "globalhub", "rules"])
def test_a_later_releases_database(tmp_path, component):
    location = migrated(str(tmp_path / "db"), f"UPDATE {component}_version SET version_num = '99'")
    assert_only_fault(examine("--db", location), "database tables", says="later", fix="backup")


def test_an_earlier_releases_database(tmp_path):
    location = migrated(str(tmp_path / "db"), "UPDATE globalhub_version SET version_num = '0001'")
    findings = examine("--db", location)
    assert_only_fault(findings, "database tables", says="earlier", fix="serve", status="warning")


def test_a_file_that_is_no_database_and_a_missing_folder(tmp_path):
    (tmp_path / "notes").write_text("Not a database. " * 100)
    findings = examine("--db", tmp_path / "notes")
    assert_only_fault(findings, "database reach", says="not a database", fix="a new one")
    findings = examine("--db", tmp_path / "none/db")
    assert_only_fault(findings, "database rights", says="no folder", fix="create it")


def test_a_wrong_name(postgres_url):
    findings = examine("--db", changed(postgres_url, database="other"))
    assert_only_fault(findings, "database reach", says="does not exist", fix="create it")


def test_a_read_only_server(postgres_url):
    url = changed(postgres_url, query={"options": "-c default_transaction_read_only=on"})
    assert_only_fault(examine("--db", url), "database rights", says="read-only", fix="primary")


def test_a_user_with_too_few_rights(postgres_url, hub):
    migrated(postgres_url, f"CREATE ROLE \"{hub}\" LOGIN PASSWORD 'hush-hush'")
    url = changed(postgres_url, username=hub, password="hush-hush")
    findings = examine("--db", url)
    assert_only_fault(findings, "database rights", says="may not create", fix="GRANT")
    assert "hush-hush" not in str(findings)

    migrated(postgres_url, findings["database rights"]["fix"])
    assert_only_fault(examine("--db", url), "database rights", says="belong to", fix="connect as")
