-- Detecting lost commits (P16), identifiers that survive a restore, and refused broadcasts.

-- The cluster's id, its timeline and the oid of `wallet`. One of them changes when the data is
-- loaded from a dump, recovered to a point in time, or failed over. Managed servers may refuse
-- the first two, which are then '?'.
CREATE FUNCTION get_cluster_fingerprint() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    cluster_id text := '?';
    timeline text := '?';
BEGIN
    BEGIN
        cluster_id := (SELECT system_identifier FROM pg_control_system());
    EXCEPTION WHEN OTHERS THEN NULL;
    END;
    BEGIN
        timeline := left(pg_walfile_name(pg_current_wal_lsn()), 8);
    EXCEPTION WHEN OTHERS THEN NULL;
    END;
    RETURN concat_ws(' ', coalesce(cluster_id, '?'), coalesce(timeline, '?'),
                     'wallet'::regclass::oid);
END $$;

-- A mark is a time in microseconds, inserted by a transaction and copied to Redis after its commit.
-- A mark that is in Redis and not here proves that a commit was lost.
CREATE TABLE commit_marks (
    mark bigint PRIMARY KEY DEFAULT extract(epoch FROM clock_timestamp()) * 1000000,
    -- The wallet's `summary_mark` committed after this one, and so stands for it.
    is_summarized boolean NOT NULL DEFAULT false
);

CREATE INDEX commit_marks_unsummarized ON commit_marks (mark) WHERE NOT is_summarized;
INSERT INTO commit_marks VALUES (0, true);

ALTER TABLE wallet
    ADD summary_mark bigint NOT NULL DEFAULT 0,
    ADD summarized_event_id bigint,
    ADD event_sequence_floor bigint NOT NULL DEFAULT 0;

-- While a row is open, payouts, swaps and internal transfers are stopped.
CREATE TABLE restore_evidence (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL,
    detail text NOT NULL,
    wallet_id smallint,  -- The wallet that accepted an unknown message.
    seen_at timestamptz NOT NULL DEFAULT now(),
    has_begun_catch_up boolean NOT NULL DEFAULT false,
    allows_transfers boolean NOT NULL DEFAULT false,
    is_open boolean NOT NULL DEFAULT true
);

CREATE INDEX restore_evidence_open ON restore_evidence (id) WHERE is_open;

-- One caller numbers at a time, so numbers become visible in order. After a change of server,
-- numbering waits for the restore check, which may raise `event_sequence_floor`.
CREATE FUNCTION assign_sequence_numbers(max_count integer) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    IF (SELECT min(event_id) FROM unnumbered_events) IS NULL THEN
        RETURN;
    END IF;
    IF (SELECT cluster_fingerprint <> get_cluster_fingerprint()
            OR server_started_at <> pg_postmaster_start_time() FROM wallet) THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtextextended('event order', 0));
    WITH dequeued AS (
        DELETE FROM unnumbered_events WHERE event_id = ANY (ARRAY(
            SELECT event_id FROM unnumbered_events ORDER BY event_id LIMIT max_count))
        RETURNING event_id
    )
    INSERT INTO event_order (sequence, event_id)
    SELECT greatest((SELECT max(sequence) FROM event_order),
                    (SELECT event_sequence_floor FROM wallet))
               + row_number() OVER (ORDER BY event_id),
           event_id
    FROM dequeued;
END $$;

-- Deposit comments are derived from this key, so every later backup gives the same ones.
CREATE TABLE deposit_comment_key (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    key bytea NOT NULL
);

INSERT INTO deposit_comment_key (key)
VALUES (uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));

ALTER TABLE wallet_messages ADD broadcast_error text;
