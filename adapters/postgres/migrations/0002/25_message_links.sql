-- Transactions are linked by message hash. An indexer's trace id is only a hint.

ALTER TABLE wallet_messages
    -- The logical time of the transaction that accepted the message.
    ADD accepted_lt numeric(20) NOT NULL DEFAULT 0,
    -- The wallet's messages to itself that descend from this one and have not been processed.
    ADD pending_batch_hashes text[] NOT NULL DEFAULT '{}',
    ADD batch_trace_id identifier;
CREATE INDEX wallet_messages_by_batch_trace ON wallet_messages (batch_trace_id)
    WHERE batch_trace_id IS NOT NULL;

ALTER TABLE unknown_transfers ADD wallet_message identifier;

-- The search for the origin of each `unattributed` transaction.
CREATE TABLE ancestry_searches (
    transaction_hash identifier PRIMARY KEY,
    account text NOT NULL,
    lt numeric(20) NOT NULL,
    amount numeric(40) NOT NULL,
    is_gas boolean NOT NULL,
    -- The earliest known ancestor of the transaction.
    message_hash identifier NOT NULL,
    depth integer NOT NULL DEFAULT 0,
    state text NOT NULL DEFAULT 'searching'
        CHECK (state IN ('searching', 'stalled', 'own', 'foreign')),
    due_at timestamptz NOT NULL DEFAULT now()
);

-- Revision 0001 linked by trace id, and marked an unknown message executed before its batch.
-- Link each such message to its batch, which has no transaction here until it is processed.
CREATE TEMPORARY TABLE batch_links ON COMMIT DROP AS
SELECT message.hash, message.purpose, command.lt, batch.hash AS transaction_hash,
    encode(decode(sent ->> 'hash', 'base64'), 'hex') AS batch_hash
FROM wallet_messages AS message
    JOIN chain_transactions AS command ON command.hash = message.trace_id
    -- The json operators refuse an escaped NUL, which a decoded comment can contain.
    CROSS JOIN json_array_elements(
        replace(command.raw, '\u0000', '\u0020')::json -> 'out_msgs') AS sent
    LEFT JOIN LATERAL (
        SELECT hash FROM chain_transactions
        WHERE currency = 'TON' AND lt > command.lt AND transaction_type = 'batch'
            AND strpos(raw, sent ->> 'hash') > 0
        ORDER BY lt LIMIT 1) AS batch ON true
WHERE (message.state = 'accepted' OR message.purpose = 'unknown')
    AND sent ->> 'destination' = sent ->> 'source';

UPDATE unknown_transfers AS unknown SET wallet_message = coalesce(
    (SELECT hash FROM wallet_messages WHERE trace_id = unknown.trace_id),
    (SELECT min(hash) FROM batch_links WHERE transaction_hash = unknown.transaction_hash));

-- Our own batch under another trace id was recorded as unknown transfers. Reverse that, with any
-- write-off, and process the batch again.
CREATE TEMPORARY TABLE mislinked_batches ON COMMIT DROP AS
SELECT transaction_hash FROM batch_links WHERE purpose <> 'unknown' AND transaction_hash IS NOT NULL;

WITH deleted AS (
    DELETE FROM unknown_transfers WHERE transaction_hash IN (TABLE mislinked_batches)
    RETURNING message_hash)
INSERT INTO entries (reference, movement, account, book, currency, amount)
SELECT reference, 'write_back', account, book, currency, -amount FROM entries
WHERE reference IN (TABLE mislinked_batches UNION ALL TABLE deleted) ORDER BY id;

UPDATE chain_transactions SET transaction_type = NULL WHERE hash IN (TABLE mislinked_batches);

UPDATE wallet_messages AS message
SET state = 'accepted', accepted_lt = pending.lt, pending_batch_hashes = pending.batch_hashes
FROM (SELECT hash, lt, array_agg(batch_hash) AS batch_hashes FROM batch_links
      WHERE transaction_hash IS NULL OR purpose <> 'unknown' GROUP BY hash, lt) AS pending
WHERE pending.hash = message.hash;
