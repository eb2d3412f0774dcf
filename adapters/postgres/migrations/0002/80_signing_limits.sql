-- What each signed message sends without an operator's approval (P14). Rows are never updated, so
-- that concurrent transactions do not wait for each other: a negative row cancels an attempt.
CREATE TABLE unreviewed_outflows (
    wallet_message identifier NOT NULL,
    currency text NOT NULL,
    amount numeric(48) NOT NULL,
    -- `amount` sums their attempts. An operation has at most one attempt in a message.
    operation_ids text[] NOT NULL DEFAULT '{}',
    signed_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE INDEX unreviewed_outflows_by_message ON unreviewed_outflows (wallet_message);
CREATE INDEX unreviewed_outflows_by_time ON unreviewed_outflows (signed_at);

CREATE FUNCTION cancel_unreviewed_outflow() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO unreviewed_outflows (wallet_message, currency, amount, signed_at)
    SELECT wallet_message, currency, -NEW.amount, signed_at FROM unreviewed_outflows
    WHERE wallet_message = NEW.wallet_message AND NEW.operation_id = ANY (operation_ids);
    RETURN NULL;
END $$;

-- If a returned attempt counted, payouts that bounce would use up every customer's limit for free.
CREATE TRIGGER cancel_unreviewed_outflow AFTER UPDATE OF state ON transfer_attempts FOR EACH ROW
    WHEN (NEW.state IN ('not_sent', 'returned') AND OLD.state <> NEW.state)
    EXECUTE FUNCTION cancel_unreviewed_outflow();

-- Attempts that left the wallet and were not delivered. The service paid their network fees.
CREATE TABLE failed_attempts (
    customer identifier NOT NULL,
    gas bigint NOT NULL,
    failed_at timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX failed_attempts_by_customer ON failed_attempts (customer, failed_at);

CREATE FUNCTION record_failed_attempt() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO failed_attempts (customer, gas)
    SELECT customer, NEW.gas FROM operations WHERE id = NEW.operation_id AND customer <> '';
    RETURN NULL;
END $$;

CREATE TRIGGER record_failed_attempt AFTER UPDATE OF state ON transfer_attempts FOR EACH ROW
    WHEN (NEW.state IN ('returned', 'written_off') AND OLD.state <> NEW.state)
    EXECUTE FUNCTION record_failed_attempt();

-- What each transfer that the wallet has blocked needs, until it is signed or its run ends.
CREATE TABLE blocked_transfers (
    operation_id identifier PRIMARY KEY,
    reason text NOT NULL,
    currency text NOT NULL,
    amount numeric(40) NOT NULL,
    gas bigint NOT NULL,
    is_approved boolean NOT NULL,
    blocked_at timestamptz NOT NULL DEFAULT now()  -- Since when it has had this reason.
);
