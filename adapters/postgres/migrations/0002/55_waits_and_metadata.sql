-- A wait for a signal or a delay. The timer itself is `runs.due_at`.
CREATE TABLE waits (
    operation_id identifier,
    position smallint,
    subject text NOT NULL,  -- `delay` or `signal:NAME`
    expires_at timestamptz NOT NULL,
    is_ended_early boolean NOT NULL DEFAULT false,
    event_id bigint NOT NULL,
    PRIMARY KEY (operation_id, position)
);

CREATE TABLE signals (
    operation_id identifier,
    name identifier,
    payload jsonb NOT NULL,
    received_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (operation_id, name)
);

-- The index of the `metadata.KEY` filter. Unlike a GIN index, it gives matches in id order, so
-- the cost of a page does not depend on how many operations match.
CREATE TABLE metadata_pairs (
    pair identifier,  -- KEY=VALUE
    operation_id identifier,
    PRIMARY KEY (pair, operation_id)
);

-- A free-form request may have anything under `metadata`, so invalid pairs are left out.
CREATE FUNCTION list_metadata_pairs(metadata jsonb) RETURNS SETOF text LANGUAGE sql IMMUTABLE AS $$
    SELECT key || '=' || (value #>> '{}') FROM jsonb_each(metadata)
    WHERE jsonb_typeof(value) = 'string' AND length(key) <= 40 AND strpos(key, '=') = 0
        AND length(value #>> '{}') <= 500
$$;

CREATE FUNCTION index_metadata() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO metadata_pairs
    SELECT pair, NEW.id FROM list_metadata_pairs(NEW.request -> 'metadata') AS pair;
    RETURN NULL;
END $$;

CREATE TRIGGER index_metadata AFTER INSERT ON operations FOR EACH ROW
    WHEN (jsonb_typeof(NEW.request -> 'metadata') = 'object') EXECUTE FUNCTION index_metadata();

INSERT INTO metadata_pairs
SELECT list_metadata_pairs(request -> 'metadata'), id FROM operations
WHERE jsonb_typeof(request -> 'metadata') = 'object';
