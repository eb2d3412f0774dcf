-- Identifies this installation to Redis, which only one installation may use. An existing database
-- derives the id from its first operation, so that an older backup gets the same id when upgraded.
CREATE TABLE installation (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    id uuid NOT NULL
);

INSERT INTO installation (id) VALUES (coalesce(
    (SELECT md5(id::text || extract(epoch FROM created_at))::uuid
     FROM operations ORDER BY created_at, id LIMIT 1),
    gen_random_uuid()
));
