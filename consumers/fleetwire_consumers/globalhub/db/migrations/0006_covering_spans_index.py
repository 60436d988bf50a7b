"""A trend reads only the index, not a row from all over the history for each change."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.drop_index("spans_by_beginning", "verdict_spans")
    replica = ["hub", "cluster", "policy_namespace", "policy_name"]
    op.create_index(
        "spans_by_beginning", "verdict_spans", ["began", *replica, "previous", "compliance"]
    )
