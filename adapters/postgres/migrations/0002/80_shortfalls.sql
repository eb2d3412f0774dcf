-- Chain accounts that hold less than the ledger says. A confirmed row blocks signing (P11).
CREATE TABLE shortfalls (
    account text PRIMARY KEY,
    amount numeric(40) NOT NULL CHECK (amount > 0),
    is_confirmed boolean NOT NULL DEFAULT false,
    first_seen_at timestamptz NOT NULL DEFAULT now(),
    -- The start of the latest comparison that showed it, and the logical time of its balance.
    compared_at timestamptz NOT NULL,
    lt numeric(20) NOT NULL,
    approved_by text[] NOT NULL DEFAULT '{}'  -- The operators who approved `amount` as a loss.
);

-- The part of each currency's `in_flight` balance that belongs to no operation.
ALTER TABLE reconciliations ADD unexplained jsonb NOT NULL DEFAULT '{}';

CREATE INDEX wallet_messages_by_signing_time ON wallet_messages (signed_at);
