-- A jetton is pinned by its first ledger entry. Revision 0001 pinned it on first use of the database.
DELETE FROM deployment_invariants
WHERE CASE WHEN starts_with(name, 'currencies.') THEN split_part(name, '.', 2)
           WHEN starts_with(name, 'the code of jetton ') THEN value END
    NOT IN (SELECT currency::text FROM balances UNION SELECT 'TON');

-- The definition that a jetton wallet was looked up for. A NULL master makes the follower verify it.
ALTER TABLE chain_accounts ADD master text, ADD decimals smallint;
UPDATE chain_accounts SET
    master = (SELECT value FROM deployment_invariants
              WHERE name = 'currencies.' || currency || '.master'),
    decimals = (SELECT value::smallint FROM deployment_invariants
                WHERE name = 'currencies.' || currency || '.decimals');

-- Nothing is signed in a currency that has a row here.
CREATE TABLE currency_blocks (
    currency text,
    reason text CHECK (reason IN ('transfer_fee', 'wallet_locked', 'misconfigured')),
    detail text NOT NULL,
    PRIMARY KEY (currency, reason)
);
