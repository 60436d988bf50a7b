"""An empty database for a benchmark to fill."""

import sqlite3
import tempfile
from contextlib import ExitStack, closing
from functools import cached_property

import psycopg

from tests.servers.postgres import PostgresServer

SORTS = ["postgres", "sqlite"]


def add_databases_flag(flags, default=SORTS):
    flags.add_argument("--databases", nargs="+", choices=SORTS, default=default)


class EmptyDatabase(ExitStack):
    """`location` is a value for `--db`. `pids` has its own server, if it is PostgreSQL."""

    def __init__(self, sort):
        super().__init__()
        self.is_postgres = sort == "postgres"
        if self.is_postgres:
            server = self.enter_context(PostgresServer(fsync=True))
            self.location, self.pids = server.new_database(), server.pids[:1]
        else:
            folder = self.enter_context(tempfile.TemporaryDirectory())
            self.location, self.pids = f"{folder}/fleet.db", []

    def rows(self, query):
        return self._connection.execute(query).fetchall()

    @cached_property
    def _connection(self):
        if self.is_postgres:
            return self.enter_context(psycopg.connect(self.location, autocommit=True))
        return self.enter_context(closing(sqlite3.connect(self.location, timeout=60)))
