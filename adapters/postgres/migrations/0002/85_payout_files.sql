-- The rows that one run of `tonrail payout` added to a batch. They are reviewed together (P14).
CREATE TABLE payout_files (
    id identifier PRIMARY KEY,
    batch identifier NOT NULL,
    submitted_by text[] NOT NULL,  -- The latest submitter is last.
    known_count integer,  -- The batch's operations that the latest submitter has seen.
    created_at timestamptz NOT NULL DEFAULT now(),
    approvals_needed smallint,  -- NULL until the last row is stored; 0 if it needs no review.
    approved_by text[] NOT NULL DEFAULT '{}'
);

CREATE INDEX payout_files_by_batch ON payout_files (batch, id);
CREATE UNIQUE INDEX payout_files_one_incomplete ON payout_files (batch)
    WHERE approvals_needed IS NULL;

-- A producer chooses its keys, so a key's prefix does not prove that a row belongs to a file.
CREATE TABLE payout_rows (
    operation_id identifier PRIMARY KEY,
    file_id identifier NOT NULL
);

CREATE INDEX payout_rows_by_file ON payout_rows (file_id, operation_id);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON payout_rows
    EXECUTE FUNCTION reject_modification();
