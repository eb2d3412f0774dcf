-- P13, P14: scoped keys, and the records that two-person rules read.

-- NULL reaches every account and the service's own entries, as keys of schema 0001 do.
ALTER TABLE api_keys ADD accounts text[];
ALTER TABLE api_keys DROP CONSTRAINT api_keys_role_check;
ALTER TABLE api_keys ADD CONSTRAINT api_keys_role_check
    CHECK (role IN ('producer', 'operator', 'viewer', 'metrics'));

ALTER TABLE operations ADD submitted_by text;

-- The operator who named the owner of a deposit.
CREATE TABLE assignments (
    operation_id identifier PRIMARY KEY,
    operator_name text NOT NULL,
    currency text NOT NULL,
    amount numeric(40) NOT NULL,
    at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX assignments_by_operator ON assignments (operator_name, currency, at);
INSERT INTO assignments (operation_id, operator_name, currency, amount, at)
SELECT subject, actor, currency, amount, at FROM audit JOIN operations ON operations.id = subject
WHERE action = 'assign' ON CONFLICT DO NOTHING;

-- An approval of an open hold counts only while its operator has a key.
DELETE FROM approvals
WHERE hold_id IN (SELECT id FROM holds WHERE closed_at IS NULL) AND operator_name NOT IN (
    SELECT name FROM api_keys WHERE role = 'operator' AND revoked_at IS NULL);
UPDATE unknown_transfers SET written_off_by = '{}'
WHERE resolution IS NULL AND NOT written_off_by <@ ARRAY(
    SELECT name FROM api_keys WHERE role = 'operator' AND revoked_at IS NULL);

-- The last operation that tried to move each dust deposit to the treasury.
CREATE TABLE reclaimed_deposits (
    deposit_id identifier PRIMARY KEY,
    operation_id identifier NOT NULL
);
