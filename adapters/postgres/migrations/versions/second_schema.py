"""The second schema, from the SQL files in ../0002, which run in name order."""

from pathlib import Path

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for file in sorted((Path(__file__).parent.parent / revision).glob("*.sql")):
        op.get_bind().exec_driver_sql(file.read_text(), execution_options={"no_parameters": True})
