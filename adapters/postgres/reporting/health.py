"""The last success and the last error of each dependency, merged over all workers."""

from collections.abc import Mapping

from adapters.postgres.database import Queryable, dump_json
from workflows.health import Observation


def store_observations(database: Queryable, observations: Mapping[str, Observation]) -> None:
    """Merge `observations` into the table. They carry ages, so no host's clock matters."""
    database.execute(
        # The next report replaces a lost one. The order prevents deadlocks between workers.
        """SET LOCAL synchronous_commit = off;
           INSERT INTO dependency_health AS stored (name, succeeded_at, failed_at, error)
           SELECT key, now() - make_interval(secs => (value ->> 'success_age_seconds')::float),
                  now() - make_interval(secs => (value ->> 'error_age_seconds')::float),
                  value ->> 'error'
           FROM jsonb_each(%(observations)s) ORDER BY key
           ON CONFLICT (name) DO UPDATE SET
               succeeded_at = greatest(stored.succeeded_at, excluded.succeeded_at),
               failed_at = greatest(stored.failed_at, excluded.failed_at),
               error = CASE WHEN stored.failed_at > excluded.failed_at + interval '1 second'
                            THEN stored.error ELSE coalesce(excluded.error, stored.error) END""",
        observations=dump_json(observations),
    )


def get_observations(database: Queryable) -> dict[str, Observation]:
    rows = database.fetch_rows(
        """SELECT name, date_part('epoch', clock_timestamp() - succeeded_at),
                  date_part('epoch', clock_timestamp() - failed_at), error
           FROM dependency_health ORDER BY name"""
    )
    return {name: Observation(*fields) for name, *fields in rows}
