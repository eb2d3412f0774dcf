-- The trigger that checks the invariants of each posted movement and updates the balances.
CREATE OR REPLACE FUNCTION apply_entries() RETURNS trigger LANGUAGE plpgsql
SET jit = off SET enable_seqscan = off AS $$
DECLARE
    change record;
BEGIN
    -- P11
    IF EXISTS (SELECT FROM posted GROUP BY reference, movement, currency HAVING sum(amount) <> 0) THEN
        RAISE check_violation USING MESSAGE = 'a movement must sum to zero';
    END IF;
    -- P7
    IF EXISTS (
        SELECT FROM transfer_attempts WHERE state IN ('signed', 'sent', 'delivered')
            AND operation_id = ANY (ARRAY(SELECT reference::text FROM posted WHERE movement = 'release'))
    ) THEN
        RAISE check_violation USING MESSAGE = 'funds cannot be released while their transfer may arrive';
    END IF;
    -- Balances are always locked in this order, which prevents deadlocks.
    FOR change IN
        SELECT account, book, currency, sum(amount) AS amount,
               CASE WHEN account = '' THEN pg_backend_pid() % 32 ELSE 0 END AS shard
        FROM posted GROUP BY account, book, currency ORDER BY book, account, currency
    LOOP
        UPDATE balances SET amount = amount + change.amount
        WHERE (account, book, currency, shard)
            = (change.account, change.book, change.currency, change.shard);
        IF NOT FOUND THEN
            INSERT INTO balances (account, book, currency, shard, amount)
            VALUES (change.account, change.book, change.currency, change.shard, change.amount)
            ON CONFLICT (account, book, currency, shard)
            DO UPDATE SET amount = balances.amount + excluded.amount;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;
