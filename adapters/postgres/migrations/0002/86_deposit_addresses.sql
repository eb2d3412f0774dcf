-- A deposit address for each customer.

CREATE TABLE deposit_addresses (
    address identifier PRIMARY KEY,
    account identifier NOT NULL,
    customer identifier NOT NULL,
    index bigint NOT NULL,
    initial_wallet_id smallint NOT NULL,  -- The extension in its initial data.
    wallet_id smallint NOT NULL,  -- Its extension now.
    -- A stolen wallet that has handed it over. The thief may have added an extension before that.
    stolen_wallet_id smallint,
    issued_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    lookup_due_at timestamptz,  -- When to look up its jetton wallets.
    audit_due_at timestamptz  -- When to compare it with the chain, ahead of its turn.
);

CREATE INDEX deposit_addresses_by_owner ON deposit_addresses (account, customer);
CREATE INDEX deposit_addresses_by_wallet ON deposit_addresses (wallet_id);
CREATE INDEX deposit_addresses_lookups ON deposit_addresses (lookup_due_at)
    WHERE lookup_due_at IS NOT NULL;
CREATE INDEX deposit_addresses_audits ON deposit_addresses (audit_due_at)
    WHERE audit_due_at IS NOT NULL;

-- A deposit address that has had a transaction, or one of its jetton wallets.
CREATE TABLE deposit_accounts (
    address identifier PRIMARY KEY,
    owner identifier NOT NULL,
    master text,
    wallet_id smallint NOT NULL,  -- As its owner's.
    last_lt numeric(20) NOT NULL DEFAULT 0,
    last_hash text NOT NULL DEFAULT '',
    deployed boolean NOT NULL DEFAULT false,
    balance numeric(40) NOT NULL DEFAULT 0,
    stray numeric(40) NOT NULL DEFAULT 0,
    -- It holds more than the remainder of a consolidation.
    is_funded boolean GENERATED ALWAYS AS
        (balance - stray > CASE WHEN master IS NULL THEN 10000000 ELSE 0 END) STORED,
    -- While set, its history is read until `last_lt` reaches `expected_lt`.
    sync_due_at timestamptz,
    expected_lt numeric(20) NOT NULL DEFAULT 0,
    -- The chain showed another balance at `last_lt`.
    has_gap boolean NOT NULL DEFAULT false
);

CREATE INDEX deposit_accounts_by_owner ON deposit_accounts (owner);
CREATE INDEX deposit_accounts_funded ON deposit_accounts (master, balance) WHERE is_funded;
CREATE INDEX deposit_accounts_funded_by_wallet ON deposit_accounts (wallet_id) WHERE is_funded;
CREATE INDEX deposit_accounts_syncs ON deposit_accounts (sync_due_at) WHERE sync_due_at IS NOT NULL;
CREATE INDEX deposit_accounts_gaps ON deposit_accounts (address) WHERE has_gap;

-- The deposits on addresses that are neither credited nor returned. They are never consolidated.
-- Also the deposits that arrived at a wallet after it was declared stolen, until they end.
CREATE TABLE uncleared_deposits (
    operation_id identifier PRIMARY KEY,
    account identifier NOT NULL,
    amount numeric(40) NOT NULL
);

CREATE INDEX uncleared_deposits_by_account ON uncleared_deposits (account);

-- P7: an account has one unfinished consolidation, and an address one unfinished handover.
-- A row stays after a failure, to delay the next operation.
CREATE TABLE address_operations (
    account identifier,
    kind text,
    operation_id identifier NOT NULL,
    failure_count integer NOT NULL DEFAULT 0,
    PRIMARY KEY (account, kind)
);

-- The former wallets that hand over all their addresses, and not only the funded ones.
CREATE TABLE full_handovers (wallet_id smallint PRIMARY KEY);

CREATE TABLE deposit_scan (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    last_seqno bigint NOT NULL,  -- The last masterchain block that was read.
    caught_up_at timestamptz NOT NULL DEFAULT now(),
    audit_cursor identifier NOT NULL DEFAULT '',  -- The last address that the audit compared.
    audit_due_at timestamptz NOT NULL DEFAULT now()
);

-- P10, as `entries_enter_and_leave_once`.
CREATE UNIQUE INDEX entries_enter_and_leave_addresses_once ON entries (reference, (amount > 0))
    WHERE book = 'quarantine:addresses';

-- Set if the amount leaves this deposit address, and the hot wallet sends only gas.
ALTER TABLE transfer_attempts ADD deposit_address text;
ALTER TABLE unknown_transfers ADD deposit_address text;
CREATE INDEX unknown_transfers_consolidations ON unknown_transfers (deposit_address)
    WHERE resolution = 'consolidation';
