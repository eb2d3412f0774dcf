-- Standard names for tables, columns, states and functions. No stored meaning changes.
-- PL/pgSQL bodies are not rewritten by a rename, so the next files define those functions again.

ALTER TABLE runs RENAME lost_claims TO expired_lease_count;
ALTER INDEX runs_once_lost RENAME TO runs_with_expired_leases;
ALTER TABLE operations RENAME uses TO consumed_resource_id;
ALTER INDEX operations_use_a_thing_once RENAME TO operations_unique_consumed_resource;
ALTER INDEX operations_one_for_a_key RENAME TO operations_unique_key;
ALTER TABLE pinned RENAME TO deployment_invariants;
ALTER FUNCTION refuse_change RENAME TO reject_modification;
ALTER FUNCTION note_events RENAME TO enqueue_unsequenced_events;
ALTER TRIGGER note_events ON events RENAME TO enqueue_unsequenced_events;

ALTER TABLE wallet RENAME lineage TO cluster_fingerprint;
ALTER TABLE wallet RENAME paused_for TO pause_reason;
ALTER TABLE wallet RENAME only_row TO singleton;
ALTER TABLE throughput_cursor RENAME only_row TO singleton;
ALTER TABLE ledger_checksum RENAME only_row TO singleton;
ALTER TABLE chain_transactions RENAME meaning TO transaction_type;
ALTER INDEX chain_transactions_unread RENAME TO chain_transactions_unprocessed;

ALTER TABLE screenings RENAME withdrawn TO invalidated;
ALTER TABLE approvals RENAME person TO operator_name;
ALTER TABLE freezes RENAME person TO operator_name;

ALTER TABLE transfers RENAME TO transfer_attempts;
ALTER INDEX transfers_pkey RENAME TO transfer_attempts_pkey;
ALTER INDEX transfers_by_message_hash RENAME TO transfer_attempts_by_message_hash;
ALTER INDEX transfers_by_wallet_message RENAME TO transfer_attempts_by_wallet_message;
ALTER TABLE transfer_attempts DROP CONSTRAINT transfers_state_check;
DROP INDEX transfers_one_alive, transfers_unsettled;
UPDATE transfer_attempts
SET state = CASE state WHEN 'void' THEN 'not_sent' WHEN 'left' THEN 'sent' ELSE 'written_off' END
WHERE state IN ('void', 'left', 'lost');
ALTER TABLE transfer_attempts ADD CONSTRAINT transfer_attempts_state_check
    CHECK (state IN ('signed', 'not_sent', 'sent', 'delivered', 'returned', 'written_off'));
-- P7: an operation is signed again only when the chain proves that no earlier attempt was sent.
CREATE UNIQUE INDEX transfer_attempts_one_live ON transfer_attempts (operation_id)
    WHERE state <> 'not_sent';
CREATE INDEX transfer_attempts_unsettled ON transfer_attempts (wallet_message)
    WHERE state IN ('signed', 'sent');
