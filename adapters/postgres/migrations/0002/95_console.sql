-- The last success and the last error of each dependency, as workers report them.
CREATE TABLE dependency_health (
    name identifier PRIMARY KEY,
    succeeded_at timestamptz,
    failed_at timestamptz,
    error text
) WITH (fillfactor = 10);

-- What the session's next page shows once: the result of an action, or a form to send again.
ALTER TABLE sessions ADD flash jsonb;

-- Search: by the end of an id, by the hash that a detail quotes, and by a comment without spaces.
CREATE INDEX operations_by_short_id ON operations (right(id, 6));
CREATE INDEX operations_by_detail_hash
    ON operations (substring(detail FROM 'transaction ([0-9a-f]{64})'))
    WHERE detail LIKE '%transaction %';
DROP INDEX operations_by_comment;
CREATE INDEX operations_by_comment
    ON operations (lower(left(regexp_replace(request ->> 'comment', '\s', '', 'g'), 128)), id)
    WHERE request ->> 'comment' IS NOT NULL;

-- The review queue: its filters read only this index. So does the count of held runs by plan.
CREATE INDEX operations_held ON operations (hold_id, reason, currency, amount, customer, account)
    INCLUDE (id, plan_id) WHERE status = 'held';
CREATE INDEX holds_closed ON holds (operation_id) WHERE closed_at IS NOT NULL;
CREATE INDEX holds_open_by_reason ON holds (reason) WHERE closed_at IS NULL;
