-- Finance reports, and the date, currency and action filters of lists.

-- Sums of the entries up to `last_entry_id`, by UTC day. A periodic job adds to them.
CREATE TABLE daily_totals_cursor (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    last_entry_id bigint NOT NULL DEFAULT 0
);
INSERT INTO daily_totals_cursor DEFAULT VALUES;

CREATE TABLE daily_book_totals (
    day date,
    owner identifier,  -- `system`, `treasury` or `customers`
    book identifier,
    currency identifier,
    movement identifier,
    amount numeric(48) NOT NULL,
    min_entry_id bigint NOT NULL,
    max_entry_id bigint NOT NULL,
    min_operation_id identifier,
    max_operation_id identifier,
    PRIMARY KEY (day, owner, book, currency, movement)
);

-- An account's available and reserved funds together.
CREATE TABLE daily_account_totals (
    account identifier,
    currency identifier,
    day date,
    amount numeric(48) NOT NULL,
    min_entry_id bigint NOT NULL,
    max_entry_id bigint NOT NULL,
    PRIMARY KEY (account, currency, day)
);

-- The lowest id that `generate_id` can give an operation `offset_seconds` after `moment`.
CREATE FUNCTION compute_min_operation_id(moment timestamptz, offset_seconds float) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT 'op_' || lpad(to_hex(least(7e16, greatest(0,
        (date_part('epoch', moment - timestamptz '1970-01-01Z') + offset_seconds) * 1e6
    ))::bigint), 14, '0')
$$;

-- The operations whose id has a time over a minute from `created_at`: a deposit's id has the
-- chain's time, and any other has the clock of the process that accepted it. This index is nearly
-- empty. With it, a period is a range of ids that misses no operation.
CREATE INDEX operations_with_skewed_id ON operations (created_at, id)
    WHERE id < compute_min_operation_id(created_at, -60)
        OR id >= compute_min_operation_id(created_at, 60);
CREATE INDEX operations_by_currency ON operations (currency, id, kind) WHERE currency IS NOT NULL;
-- Pending operations with no currency, account or customer are found through `runs` instead.
CREATE INDEX operations_pending ON operations (id, currency)
    WHERE status = 'pending' AND (currency IS NOT NULL OR account <> '' OR customer <> account);
CREATE INDEX entries_by_currency ON entries (currency, id);
CREATE INDEX audit_by_time ON audit (at, id);
CREATE INDEX audit_by_action ON audit (action, at, id);
