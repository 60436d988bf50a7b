"""Behind PgBouncer, where each transaction may be in another session."""

from contextlib import closing

import psycopg

from fleetwire_consumers.storage.database import Database
from tests.servers.pgbouncer import PgBouncer

SETTINGS = """SELECT current_setting('TimeZone'), current_setting('jit'),
    current_setting('idle_in_transaction_session_timeout')"""


def test_our_settings_hold_in_every_session_and_reach_no_other_client(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as direct:
        direct.execute(f"ALTER DATABASE {direct.info.dbname} SET TimeZone = 'Asia/Tokyo'")
    with (
        PgBouncer(postgres_url) as pooler,
        closing(Database(pooler.url)) as database,
        psycopg.connect(pooler.url) as one,
        psycopg.connect(pooler.url) as other,
    ):

        def of_both_sessions():
            found = [each.execute(SETTINGS).fetchone() for each in (one, other)]
            one.commit()
            other.commit()
            return found

        theirs = of_both_sessions()
        for transaction in (database.writing, database.writing, database.reading, database.reading):
            with transaction() as connection:
                assert connection.exec_driver_sql(SETTINGS).one() == ("UTC", "off", "30s")
        assert of_both_sessions() == theirs
