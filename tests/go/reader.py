"""The global hub's transaction with no broker. Nothing but the database outlives a batch."""

import itertools
import json

from fleetwire_consumers.globalhub.db.tables import CONSUMER
from fleetwire_consumers.globalhub.ingest.batch import Ingest
from fleetwire_consumers.globalhub.queries import listings
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.storage import chunks
from fleetwire_consumers.toolkit.records import Record, RecordBatch
from fleetwire_schemas.topics import DEFAULT_TOPICS
from tests.globalhub.offline import Offline

EAST = "gh-status.hub-east"


class Reader(Offline):
    minute = 1
    _numbers = itertools.count()

    def batch(self, records):
        """Of (topic, message) pairs. Returns the reasons why any were set aside."""
        stamp = int(self.minute * 60_000)
        batch = RecordBatch(
            [
                Record(topic, 0, next(self._numbers), it.key, it.value, it.headers, stamp)
                for topic, it in records
            ]
        )
        with self.database.writing() as connection:
            batch, set_aside = chunks.join(connection, CONSUMER, batch)
            set_aside += Ingest(DEFAULT_TOPICS).apply(connection, batch)
        return [each.reason for each in set_aside]

    def east(self, *messages):
        return [reason for each in messages for reason in self.batch([(EAST, each)])]

    def rows(self, what):
        with self.database.reading() as connection:
            rows = listings.LISTS[what].answer(connection, Filters()).rows
        for row in rows:
            if isinstance(row.get("body"), str):
                row["body"] = json.loads(row["body"])
        return rows

    def verdicts(self):
        found = self.fields("compliance", "policyName", "cluster", "compliance")
        return {(policy, cluster): verdict for policy, cluster, verdict in found}
