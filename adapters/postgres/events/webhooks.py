"""Webhook endpoints and their pending deliveries."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from adapters.postgres.database import Database, Queryable, Transaction, dump_json
from adapters.postgres.events.events import SEQUENCE_BATCH_SIZE
from workflows.configuration import WebhookEndpoint

_REPLAY_SPAN = 50_000
_SUBSCRIPTION_FILTER = """
    (%(statuses)s::text[] IS NULL OR status = ANY (%(statuses)s::text[]))
    AND (%(kinds)s::text[] IS NULL
         OR (SELECT kind FROM operations WHERE id = operation_id) = ANY (%(kinds)s::text[]))"""


@dataclass(frozen=True, slots=True)
class EndpointState:
    name: str
    waiting: int
    given_up: int
    failing_since: datetime | None
    last_failure: str | None
    gone: bool


def register_endpoint(database: Queryable, name: str) -> None:
    """Insert the endpoint `name` if it is new. It receives only later events."""
    database.execute(
        """INSERT INTO webhook_endpoints (name, queued_through)
           SELECT %(name)s, coalesce(max(sequence), 0) FROM event_order ON CONFLICT DO NOTHING""",
        name=name,
    )


def has_work(database: Queryable, name: str) -> bool:
    return bool(
        database.fetch_value(
            """SELECT (SELECT min(event_id) FROM unnumbered_events) IS NOT NULL
                   OR queued_through < (SELECT max(sequence) FROM event_order)
                   OR now() >= (
                       SELECT min(due_at) FROM webhook_deliveries WHERE endpoint = %(name)s)
               FROM webhook_endpoints WHERE name = %(name)s AND NOT gone""",
            name=name,
        )
    )


def enqueue_new_events(database: Database, endpoint: WebhookEndpoint) -> bool:
    """Enqueue the events after the cursor of `endpoint`. Return True if there may be more."""
    span_size = database.fetch_value(
        f"""WITH span AS (
                SELECT since, queued_through AS after, least(last, %(max_count)s - 1 + (
                    SELECT min(sequence) FROM event_order WHERE sequence > queued_through)
                ) AS through
                FROM webhook_endpoints, (SELECT max(sequence) AS last FROM event_order) AS newest
                WHERE name = %(name)s AND queued_through < last FOR UPDATE OF webhook_endpoints
            ), pending AS (
                INSERT INTO webhook_deliveries (endpoint, sequence)
                SELECT %(name)s, sequence FROM ordered_events
                WHERE sequence > (SELECT after FROM span) AND sequence <= (SELECT through FROM span)
                    AND at >= (SELECT since FROM span) AND {_SUBSCRIPTION_FILTER}
                LIMIT %(max_count)s  -- Never reached, but it keeps the planner's estimate small.
                ON CONFLICT DO NOTHING
            )
            UPDATE webhook_endpoints SET queued_through = through FROM span WHERE name = %(name)s
            RETURNING through - after""",
        max_count=SEQUENCE_BATCH_SIZE,
        **_build_filter_parameters(endpoint),
    )
    return (span_size or 0) >= SEQUENCE_BATCH_SIZE


def claim_deliveries(
    database: Queryable,
    name: str,
    max_count: int,
    max_count_while_failing: int,
    lease_seconds: float,
) -> dict[int, int]:
    """Lease due deliveries of the endpoint `name`, and return attempt counts by sequence."""
    rows = database.fetch_rows(
        """UPDATE webhook_deliveries SET due_at = now() + make_interval(secs => %(lease)s)
           WHERE endpoint = %(name)s AND sequence = ANY (ARRAY(
               SELECT sequence FROM webhook_deliveries WHERE endpoint = %(name)s AND due_at <= now()
               ORDER BY due_at, sequence
               LIMIT (SELECT CASE WHEN gone THEN 0 WHEN failing_since IS NULL THEN %(max_count)s
                                  ELSE %(failing_count)s END
                      FROM webhook_endpoints WHERE name = %(name)s)
               FOR UPDATE SKIP LOCKED))
           RETURNING sequence, attempts""",
        name=name,
        max_count=max_count,
        failing_count=max_count_while_failing,
        lease=lease_seconds,
    )
    return {row.sequence: row.attempts for row in rows}


def record_delivery_results(
    transaction: Transaction,
    name: str,
    *,
    delivered: Collection[int],
    failed: Mapping[int, float | None],
    unsent: Collection[int],
    failure: str | None,
    gone: bool,
) -> None:
    """Delete `delivered`, and reschedule `unsent` and `failed`, for the endpoint `name`.

    `failed` maps a sequence to its retry delay in seconds, or to None if attempts are exhausted.
    """
    transaction.execute(
        """UPDATE webhook_endpoints SET
               failing_since = CASE WHEN cardinality(%(delivered)s::bigint[]) = 0
                                    THEN coalesce(failing_since, now()) END,
               last_failure = coalesce(%(failure)s, last_failure), gone = gone OR %(gone)s
           WHERE name = %(name)s;

           DELETE FROM webhook_deliveries
           WHERE endpoint = %(name)s AND sequence = ANY (%(delivered)s::bigint[]);

           UPDATE webhook_deliveries SET
               attempts = attempts + (sequence = ANY (%(failed)s::bigint[]))::int,
               due_at = now() + make_interval(secs => (%(delays)s::jsonb ->> sequence::text)::float)
           WHERE endpoint = %(name)s AND sequence = ANY (%(rescheduled)s::bigint[])""",
        name=name,
        delivered=list(delivered),
        failed=list(failed),
        rescheduled=[*failed, *unsent],
        delays=dump_json({**dict.fromkeys(unsent, 0), **failed}),
        failure=failure,
        gone=gone,
    )


def retry_deliveries(transaction: Transaction, name: str) -> int:
    """Re-enable the endpoint `name`, make its failed deliveries due, and return their count."""
    transaction.execute(
        "UPDATE webhook_endpoints SET gone = false WHERE name = %(name)s", name=name
    )
    count: int = transaction.fetch_value(
        """WITH rescheduled AS (
               UPDATE webhook_deliveries SET due_at = now(), attempts = 0
               WHERE endpoint = %(name)s AND attempts > 0 RETURNING 1)
           SELECT count(*) FROM rescheduled""",
        name=name,
    )
    return count


def replay_events(
    database: Database,
    endpoint: WebhookEndpoint,
    last_sequence: int,
    since: datetime | None,
    operation: str | None,
) -> int:
    """Enqueue matching events up to `last_sequence` again, in ranges, and return their count."""
    statement = f"""
        WITH pending AS (
            INSERT INTO webhook_deliveries (endpoint, sequence)
            SELECT %(name)s, sequence FROM ordered_events
            WHERE sequence > %(after)s AND sequence <= %(through)s
                AND (%(since)s IS NULL OR at >= %(since)s)
                AND (%(operation)s IS NULL OR operation_id = %(operation)s)
                AND {_SUBSCRIPTION_FILTER}
            ON CONFLICT (endpoint, sequence) DO UPDATE SET due_at = now(), attempts = 0
            RETURNING 1)
        SELECT count(*) FROM pending"""
    parameters = {"since": since, "operation": operation, **_build_filter_parameters(endpoint)}
    next_query = "SELECT min(sequence) FROM event_order WHERE sequence > %(after)s"
    count = after = 0
    while (first := database.fetch_value(next_query, after=after)) and first <= last_sequence:
        through = min(first + _REPLAY_SPAN, last_sequence)
        count += database.fetch_value(statement, after=after, through=through, **parameters)
        after = through
    return count


def get_queued_sequence(database: Queryable, name: str) -> int | None:
    """Return the cursor of the endpoint `name`, or None if no worker has registered it."""
    sequence: int | None = database.fetch_value(
        "SELECT queued_through FROM webhook_endpoints WHERE name = %(name)s", name=name
    )
    return sequence


def get_endpoint_states(database: Queryable, names: Collection[str]) -> list[EndpointState]:
    """Return the state of each of `names`. `waiting` includes events not yet enqueued."""
    rows = database.fetch_rows(
        """SELECT name, pending.waiting + (SELECT count(*) FROM unnumbered_events)
                      + (SELECT count(*) FROM event_order WHERE sequence > queued_through),
                  pending.given_up, failing_since, last_failure, gone
           FROM webhook_endpoints, LATERAL (
               SELECT count(due_at) AS waiting, count(*) - count(due_at) AS given_up
               FROM webhook_deliveries WHERE endpoint = name) AS pending
           WHERE name = ANY (%(names)s::text[]) ORDER BY name""",
        names=list(names),
    )
    return [EndpointState(*row) for row in rows]


def _build_filter_parameters(endpoint: WebhookEndpoint) -> dict[str, object]:
    statuses, kinds = (values and list(values) for values in (endpoint.statuses, endpoint.kinds))
    return {"name": endpoint.name, "statuses": statuses, "kinds": kinds}
