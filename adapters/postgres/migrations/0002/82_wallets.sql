-- Several wallets in one database. The data of revision 0001 belongs to wallet 1.
-- The `wallet` row stays the one lock and the one serial of all of them.

CREATE TABLE hot_wallets (
    id smallint PRIMARY KEY,
    address text NOT NULL UNIQUE,
    status text NOT NULL CHECK (status IN ('standby', 'active', 'retired', 'stolen', 'lost'))
);

CREATE UNIQUE INDEX hot_wallets_one_active ON hot_wallets (status) WHERE status = 'active';
INSERT INTO hot_wallets
SELECT 1, value, 'active' FROM deployment_invariants WHERE name = 'wallet.address';

ALTER TABLE wallet_messages ADD wallet_id smallint NOT NULL DEFAULT 1,
    DROP CONSTRAINT wallet_messages_purpose_check,
    ADD CHECK (purpose IN ('payout', 'swap', 'move', 'heartbeat', 'unknown'));
ALTER TABLE wallet_messages ALTER wallet_id DROP DEFAULT;

ALTER TABLE unknown_transfers ADD wallet_id smallint NOT NULL DEFAULT 1;
ALTER TABLE unknown_transfers ALTER wallet_id DROP DEFAULT;

-- A chain account is a wallet, or one of its jetton wallets.
ALTER TABLE chain_accounts ADD wallet_id smallint NOT NULL DEFAULT 1,
    DROP CONSTRAINT chain_accounts_pkey, DROP CONSTRAINT chain_accounts_address_key,
    ADD PRIMARY KEY (address), ADD UNIQUE (wallet_id, currency);
ALTER TABLE chain_accounts ALTER wallet_id DROP DEFAULT;

ALTER TABLE chain_transactions RENAME currency TO account;
UPDATE chain_transactions SET account = address FROM chain_accounts WHERE account = currency;

-- The operators who have asked for a rotation that has not happened yet.
CREATE TABLE rotation_approvals (
    old_wallet_id smallint,
    new_wallet_id smallint,
    old_status text,
    operator_name text,
    approved_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (old_wallet_id, new_wallet_id, old_status, operator_name)
);

-- The `wallet_move` operations that are unfinished, or ended recently without completing.
CREATE TABLE wallet_moves (operation_id identifier PRIMARY KEY);

-- A trigger, so that no transaction can store such a message without its evidence. A wallet whose
-- key is stolen is expected to accept messages that this database did not sign.
CREATE FUNCTION record_unknown_message() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO restore_evidence (kind, wallet_id, detail)
    SELECT 'unknown_message', NEW.wallet_id,
        'the wallet accepted message ' || NEW.hash || ', which this database did not sign'
    WHERE NOT EXISTS (SELECT FROM hot_wallets WHERE id = NEW.wallet_id AND status = 'stolen');
    RETURN NULL;
END $$;

CREATE TRIGGER record_unknown_message AFTER INSERT ON wallet_messages
    FOR EACH ROW WHEN (NEW.purpose = 'unknown') EXECUTE FUNCTION record_unknown_message();
