-- New rows are compressed by `adapters/ton/records.py`. Existing rows stay as plain JSON.
ALTER TABLE chain_transactions ALTER raw TYPE bytea USING convert_to(raw, 'UTF8');

-- The pruning job clears `raw` where nothing reads it again. Existing rows have no `stored_at`,
-- so they keep it.
ALTER TABLE chain_transactions ALTER raw DROP NOT NULL, ADD COLUMN stored_at timestamptz;
ALTER TABLE chain_transactions ALTER stored_at SET DEFAULT now();
CREATE INDEX chain_transactions_prunable ON chain_transactions (stored_at)
    WHERE raw IS NOT NULL AND transaction_type IN ('command', 'departure', 'change');

-- The `history` rows of an operation that has ended, as one compressed value.
CREATE TABLE archived_history (
    operation_id identifier PRIMARY KEY,
    attempts bytea NOT NULL
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON archived_history
    EXECUTE FUNCTION reject_modification();

CREATE FUNCTION require_archived_history() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM archived_history WHERE operation_id = OLD.operation_id) THEN
        RAISE 'history is append-only, and operation % is not archived', OLD.operation_id;
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON history
    EXECUTE FUNCTION reject_modification();
CREATE TRIGGER delete_only_archived AFTER DELETE ON history
    FOR EACH ROW EXECUTE FUNCTION require_archived_history();

-- Set by the pruning job on a quote that a swap consumed, so that it examines each quote once.
ALTER TABLE quotes ADD COLUMN is_retained boolean NOT NULL DEFAULT false;
CREATE INDEX quotes_prunable ON quotes (expires_at) WHERE NOT is_retained;
