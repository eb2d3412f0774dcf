from contextlib import closing

from adapters.postgres import schema
from adapters.postgres.chain import loss_totals, transfer_attempts
from adapters.postgres.database import Database
from workflows.chain.transfers import TransferAttempt


def test_a_returned_attempt_cancels_only_its_own_unreviewed_outflow(postgres):
    url = postgres.create_database("loss_totals")
    schema.upgrade_schema(url)
    # Bound attempts of one message all have position 0.
    attempts = [
        TransferAttempt(id_, 1, "sent", "message", 0, "TON", amount, 0, "recipient", amount, "")
        for id_, amount in (("unreviewed", 5), ("approved", 1000))
    ]
    with closing(Database(url)) as database, database.transaction() as transaction:
        transfer_attempts.insert_attempts(transaction, attempts)
        loss_totals.record_unreviewed_outflow(transaction, ["unreviewed"])

        transfer_attempts.end_attempts(transaction, ["approved"], "returned")
        assert loss_totals.get_unreviewed_outflow(transaction) == {"TON": 5}
        transfer_attempts.end_attempts(transaction, ["unreviewed"], "returned")
        assert loss_totals.get_unreviewed_outflow(transaction) == {"TON": 0}
