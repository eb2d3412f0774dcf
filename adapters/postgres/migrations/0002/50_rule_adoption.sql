-- P12: an operation runs only under a plan that the installation has adopted.

-- The rules that were adopted last. Earlier ones are in the audit trail.
CREATE TABLE adopted_rules (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    document jsonb NOT NULL
);

-- Every plan that was ever adopted, with the operations that it applies to.
CREATE TABLE adopted_plans (
    plan_id identifier NOT NULL,
    request_kind text NOT NULL,
    amounts numrange NOT NULL,
    kind identifier NOT NULL,
    currency text,
    tier text,
    is_default_tier boolean NOT NULL,
    first_step identifier NOT NULL,
    first_position smallint NOT NULL,
    is_current boolean NOT NULL,
    PRIMARY KEY (plan_id, request_kind, amounts)
);

ALTER TABLE runs ADD awaits_adoption boolean NOT NULL DEFAULT false,
    ADD CONSTRAINT runs_not_due_before_adoption CHECK (due_at IS NULL OR NOT awaits_adoption);

-- Starts each of the unstarted runs `run_ids` under the current plan for its kind, currency, tier
-- and amount, if its own plan is or once was adopted. Blocks the others. A deposit always takes the
-- current plan, because it cannot be cancelled and submitted again.
CREATE FUNCTION apply_adopted_plans(run_ids text[]) RETURNS void LANGUAGE sql AS $$
    WITH matched AS (
        SELECT id, status, adopted.*
        FROM operations LEFT JOIN LATERAL (
            SELECT plan_id, first_step, first_position FROM adopted_plans AS candidate
            WHERE is_current AND kind = operations.kind AND amounts @> operations.amount
                AND currency IS NOT DISTINCT FROM operations.currency
                AND coalesce(
                    tier = (SELECT document ->> 'tier' FROM plans WHERE id = operations.plan_id),
                    is_default_tier)
                AND (kind = 'deposit' OR EXISTS (
                    SELECT FROM adopted_plans
                    WHERE plan_id = operations.plan_id AND request_kind = candidate.request_kind))
        ) AS adopted ON true
        WHERE id = ANY (run_ids)
    ), updated_runs AS (
        UPDATE runs SET
            awaits_adoption = plan_id IS NULL,
            step = coalesce(first_step, step),
            position = coalesce(first_position, position),
            due_at = CASE WHEN plan_id IS NOT NULL AND status <> 'held' THEN now() END,
            waiting_for = CASE WHEN status = 'held' THEN waiting_for
                               WHEN plan_id IS NULL THEN 'rules_not_adopted' END
        FROM matched WHERE runs.id = matched.id
    )
    UPDATE operations SET plan_id = matched.plan_id
    FROM matched WHERE operations.id = matched.id AND operations.plan_id <> matched.plan_id;

    WITH updated AS (
        UPDATE operations SET
            status = CASE WHEN awaits_adoption THEN 'blocked' ELSE 'pending' END,
            reason = waiting_for,
            detail = CASE WHEN awaits_adoption
                THEN 'it was accepted under a workflow that no worker has adopted' END
        FROM runs
        WHERE runs.id = ANY (run_ids) AND operations.id = runs.id
            AND status = CASE WHEN awaits_adoption THEN 'pending' ELSE 'blocked' END
        RETURNING operations.id, status, reason
    )
    INSERT INTO events (operation_id, status, reason) TABLE updated;
$$;

-- Called by `submit_operations`. While every plan is current, it costs one index lookup for each.
CREATE FUNCTION enforce_adoption(created_ids text[], used_plans jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM jsonb_object_keys(used_plans) AS used_id WHERE NOT EXISTS (
            SELECT FROM adopted_plans WHERE plan_id = used_id AND is_current OFFSET 0))
    THEN
        -- An adoption holds this lock exclusively, so it either sees these runs or is seen here.
        PERFORM pg_advisory_xact_lock_shared(hashtextextended('rule adoption', 0));
        PERFORM apply_adopted_plans(created_ids);
    END IF;
END $$;
