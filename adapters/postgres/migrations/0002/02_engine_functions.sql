-- The three statements that every operation executes. As functions, they are planned once.
--
-- `runs` changes size faster than its statistics are updated, so these statements leave the
-- planner no choice: batches arrive as JSON objects keyed by id, and are looked up, never joined.

DROP FUNCTION submit_operations, describe_run, losses_if_free, claim_runs, checkpoint_runs;

CREATE FUNCTION submit_operations(new_operations jsonb, used_plans jsonb) RETURNS text[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    created_ids text[];
BEGIN
    INSERT INTO plans (id, document)
    SELECT key, value::jsonb FROM jsonb_each_text(used_plans) ORDER BY key
    ON CONFLICT DO NOTHING;

    -- In the order of their keys, so that two batches that share keys cannot deadlock.
    WITH new AS (
        INSERT INTO operations (id, key, internal, fingerprint, kind, plan_id, request,
                                consumed_resource_id, account, book, customer, address, currency,
                                amount, submitted_by)
        SELECT element.key, operation.key, operation.internal, operation.fingerprint, operation.kind,
               operation.plan_id, operation.request, operation.consumed_resource_id,
               operation.account, operation.book, operation.customer, operation.address,
               operation.currency, operation.amount, operation.submitted_by
        FROM jsonb_each(new_operations) AS element, jsonb_to_record(element.value) AS operation (
            key text, internal boolean, fingerprint text, kind text, plan_id text, request jsonb,
            consumed_resource_id text, account text, book text, customer text, address text,
            currency text, amount numeric, submitted_by text)
        ORDER BY operation.key COLLATE "C", element.key COLLATE "C"
        ON CONFLICT DO NOTHING
        RETURNING id, internal, kind
    ), inserted_runs AS (
        INSERT INTO runs (id, kind, step, position, bulk)
        SELECT id, kind, start.step, start.position, start.bulk
        FROM new, jsonb_to_record(new_operations -> id) AS start (step text, position int, bulk boolean)
    ), inserted_events AS (
        INSERT INTO events (operation_id, status) SELECT id, 'pending' FROM new WHERE internal
    )
    SELECT array_agg(id::text) INTO created_ids FROM new;
    PERFORM enforce_adoption(created_ids, used_plans);
    RETURN coalesce(created_ids, '{}');
END $$;

-- The kind and the step, then the fields of `Run` in order. JSON columns are sent as strings, so
-- that one which Python cannot decode affects only its own run.
CREATE FUNCTION describe_run(run runs, operation operations) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_build_array(
        run.kind, run.step,
        run.id, operation.plan_id, run.position, run.epoch, run.bulk, run.attempt, run.errors,
        run.expired_lease_count, run.waiting_for, run.outputs::text, run.approved, operation.status,
        operation.reason, operation.account, operation.book, operation.customer, operation.address,
        operation.amount, operation.request::text)
$$;

-- The number of consecutive expired leases of `run`, or NULL while it is leased. It stops at 100,
-- so that neither the column nor the power of 8 in `claim_runs` can overflow.
CREATE FUNCTION get_expired_lease_count(run runs) RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN run.leased_until IS NULL THEN least(run.expired_lease_count, 100)
                WHEN run.leased_until < now() THEN least(run.expired_lease_count + 1, 100) END
$$;

-- A run with two expired leases is a suspected poison run: it may be crashing its workers. Such
-- runs are claimed separately, in groups that shrink with each expiry, until one is isolated.
CREATE FUNCTION claim_runs(
    step_key text, max_count integer, lease_seconds float, include_bulk boolean, include_poison boolean)
RETURNS text
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    min_expired_count integer;
    claimed_ids text[];
    descriptions text;
BEGIN
    SELECT min(get_expired_lease_count(runs)) INTO min_expired_count FROM runs
    WHERE include_poison AND expired_lease_count > 0 AND step = step_key AND due_at <= now()
        AND get_expired_lease_count(runs) > 1;
    IF min_expired_count IS NULL THEN
        claimed_ids := ARRAY(
            SELECT id::text FROM runs
            WHERE bulk = ANY (ARRAY[false, include_bulk]) AND step = step_key AND due_at <= now()
                AND get_expired_lease_count(runs) <= 1
            ORDER BY bulk, due_at LIMIT max_count FOR UPDATE SKIP LOCKED);
    ELSE
        claimed_ids := ARRAY(
            SELECT id::text FROM runs
            WHERE expired_lease_count > 0 AND step = step_key AND due_at <= now()
                AND get_expired_lease_count(runs) = min_expired_count
            LIMIT greatest(1, floor(max_count / 8 ^ (min_expired_count - 1))) FOR UPDATE SKIP LOCKED);
    END IF;

    WITH claimed AS (
        UPDATE runs SET
            epoch = epoch + 1,
            attempt = least(attempt, 2147483646) + 1,
            expired_lease_count = get_expired_lease_count(runs),
            leased_until = now() + make_interval(secs => lease_seconds)
        WHERE id = ANY (claimed_ids)
        RETURNING id, runs AS run
    )
    SELECT json_agg((SELECT describe_run(run, operations) FROM operations WHERE id = claimed.id))
    INTO descriptions FROM claimed;
    RETURN coalesce(descriptions, '[]');
END $$;

-- The Celery task that made the attempt. NULL for an operator's action, and for older rows.
ALTER TABLE history ADD COLUMN task_id text;

-- P4: a checkpoint applies only if its epoch is still the run's.
--
-- The update that moves a run to a step in `claims` also leases it, unless `claim_runs` would
-- take another run first. `descriptions` is a JSON array of the leased runs.
CREATE FUNCTION checkpoint_runs(
    checkpoints jsonb, task_id text, claims jsonb, OUT applied_ids text[], OUT descriptions text)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    continuing_ids text[];
    ending_ids text[];
    changed_ids text[];
BEGIN
    SELECT jsonb_object_agg(step_key, claim) INTO claims
    FROM jsonb_each(claims) AS element (step_key, claim)
    WHERE (SELECT true FROM runs
           WHERE bulk = ANY (ARRAY[false, (claim -> 'include_bulk')::boolean]) AND step = step_key
               AND due_at <= now() AND get_expired_lease_count(runs) <= 1
           ORDER BY bulk, due_at LIMIT 1) IS NULL;

    SELECT array_agg(key) FILTER (WHERE value ? 'step'),
           array_agg(key) FILTER (WHERE NOT value ? 'step')
    INTO continuing_ids, ending_ids FROM jsonb_each(checkpoints);

    WITH moved AS (
        UPDATE runs SET
            (step, position, due_at, leased_until, attempt, errors, waiting_for, outputs) = (
                SELECT next.step, next.position, now() + make_interval(secs => next.delay),
                       -- Not `now()`: the transaction may have waited for locks.
                       clock_timestamp() + make_interval(secs => lease.seconds),
                       CASE WHEN next.position = runs.position THEN runs.attempt
                            ELSE (lease.seconds IS NOT NULL)::integer END,
                       coalesce(next.errors, 0), next.reason,
                       CASE WHEN next.position = runs.position THEN runs.outputs
                       ELSE jsonb_set(runs.outputs, ARRAY[runs.step::text], coalesce(next.output, '{}')) END
                FROM jsonb_to_record(checkpoints -> id) AS next (
                    step text, position int, delay float, errors int, reason text, output jsonb),
                LATERAL (
                    SELECT CASE WHEN next.position <> runs.position
                        AND (NOT runs.bulk OR (claims -> next.step -> 'include_bulk')::boolean)
                    THEN (claims -> next.step -> 'lease_seconds')::float END OFFSET 0
                ) AS lease (seconds)),
            epoch = epoch + 1, expired_lease_count = 0
        WHERE id = ANY (continuing_ids) AND epoch = (checkpoints -> id -> 'epoch')::bigint
        RETURNING id, leased_until IS NOT NULL AS is_leased, runs AS run
    ), ended AS (
        DELETE FROM runs
        WHERE id = ANY (ending_ids) AND epoch = (checkpoints -> id -> 'epoch')::bigint
        RETURNING id
    ), fenced AS (
        SELECT id::text, checkpoints -> id AS checkpoint
        FROM (SELECT id FROM moved UNION ALL TABLE ended) AS ids
    ), recorded AS (
        INSERT INTO history (operation_id, position, epoch, attempt, outcome, reason, detail, output,
                             task_id)
        SELECT id, entry.previous_position, entry.epoch, entry.attempt, entry.outcome, entry.reason,
               entry.detail, entry.output, task_id
        FROM fenced, jsonb_to_record(checkpoint) AS entry (
            previous_position int, epoch bigint, attempt int, outcome text, reason text, detail text,
            output jsonb)
        WHERE entry.outcome IS NOT NULL
    )
    SELECT array_agg(id), array_agg(id) FILTER (WHERE checkpoint ? 'operation'),
           (SELECT json_agg((SELECT describe_run(run, operations) FROM operations WHERE id = moved.id))
            FROM moved WHERE is_leased)
    INTO applied_ids, changed_ids, descriptions FROM fenced;

    IF changed_ids IS NOT NULL THEN
        WITH updated AS (
            UPDATE operations SET (status, reason, detail, hold_id, outputs, finished_at) = (
                SELECT new.status, new.reason, new.detail, new.hold_id, new.outputs,
                       CASE WHEN new.outputs IS NOT NULL THEN now() END
                FROM jsonb_to_record(checkpoints -> id -> 'operation') AS new (
                    status text, reason text, detail text, hold_id text, outputs jsonb))
            WHERE id = ANY (changed_ids)
            RETURNING id, status, reason, hold_id
        )
        INSERT INTO events (operation_id, status, reason, hold_id) TABLE updated;
    END IF;
    applied_ids := coalesce(applied_ids, '{}');
    descriptions := coalesce(descriptions, '[]');
END $$;

DROP FUNCTION number_events;
