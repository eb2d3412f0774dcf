"""Stored screenings, by provider and raw address (P6)."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from adapters.postgres.database import Queryable, dump_json
from workflows.compliance.screening import Exposure, Screening


class NewCall(NamedTuple):
    screening_id: str
    address: str
    previous_id: str | None
    """The latest screening of `address` that the caller has read."""


def get_latest_screenings(
    database: Queryable, provider: str, addresses: Collection[str]
) -> dict[str, Screening]:
    rows = database.fetch_rows(
        """SELECT subject, newest.*, (
                   SELECT count(*) FROM screenings
                   WHERE newest.state = 'lost' AND state = 'lost'
                       AND address = subject AND provider = %(provider)s
                       AND started_at > now() - interval '1 day') AS lost_calls
           FROM unnest(%(addresses)s::text[]) AS subject, LATERAL (
               SELECT id, state, reference, score, categories, exposures, cause, invalidated,
                      extract(epoch FROM now() - started_at)::float AS age_seconds
               FROM screenings WHERE address = subject AND provider = %(provider)s
               ORDER BY started_at DESC LIMIT 1) AS newest""",
        provider=provider,
        addresses=list(addresses),
    )
    return {
        row.subject: Screening(
            id=row.id,
            state=row.state,
            reference=row.reference,
            score=row.score,
            categories=row.categories,
            exposures=tuple(Exposure(**fields) for fields in row.exposures),
            cause=row.cause,
            invalidated=row.invalidated,
            age_seconds=row.age_seconds,
            lost_calls=row.lost_calls,
        )
        for row in rows
    }


def begin_screenings(database: Queryable, provider: str, calls: Sequence[NewCall]) -> set[str]:
    """Record paid `calls` before they are made, and return the ids of those recorded.

    A call is skipped if its address has a screening newer than its `previous_id`.
    """
    # The last SELECT finds the rows of a first execution whose response was lost.
    ids = database.fetch_column(
        """WITH inserted AS (
               INSERT INTO screenings (id, provider, address)
               SELECT fields ->> 0, %(provider)s, fields ->> 1
               FROM jsonb_array_elements(%(calls)s) AS fields
               WHERE fields ->> 2 IS NOT DISTINCT FROM (
                   SELECT id::text FROM screenings WHERE address = fields ->> 1
                       AND provider = %(provider)s
                   ORDER BY started_at DESC LIMIT 1)
               ON CONFLICT DO NOTHING RETURNING id
           )
           TABLE inserted UNION ALL
           SELECT id FROM screenings WHERE id = ANY (%(ids)s::text[]) AND state = 'started'""",
        provider=provider,
        calls=dump_json(sorted(calls, key=lambda call: call.address)),
        ids=[call.screening_id for call in calls],
    )
    return set(ids)


def store_replies(database: Queryable, replies: Sequence[tuple[Screening, str]]) -> None:
    """Update each screening in `replies`, and append its raw response to the audit trail.

    A late reply replaces the state `lost`, unless the address has a newer screening. A stored
    reference is never replaced by an update that was made without it.
    """
    database.execute(
        """WITH stored AS (
               UPDATE screenings SET (state, reference, score, categories, exposures, cause) = (
                   SELECT * FROM jsonb_to_record(%(results)s::jsonb -> id) AS result (
                       state text, reference text, score float, categories text[],
                       exposures jsonb, cause text))
               WHERE id = ANY (%(ids)s::text[]) AND CASE state
                   WHEN 'started' THEN true
                   WHEN 'pending' THEN %(results)s::jsonb -> id ->> 'reference' IS NOT NULL
                   WHEN 'lost' THEN reference IS NULL AND NOT EXISTS (
                       SELECT FROM screenings AS newer
                       WHERE newer.address = screenings.address
                           AND newer.provider = screenings.provider
                           AND newer.started_at > screenings.started_at)
               END
           )
           INSERT INTO audit (actor, action, subject, details)
           SELECT provider, 'provider_reply', address, %(details)s::jsonb -> id
           FROM screenings WHERE id = ANY (%(ids)s::text[])""",
        ids=[screening.id for screening, _ in replies],
        results=dump_json({screening.id: screening for screening, _ in replies}),
        details=dump_json(
            {
                screening.id: {
                    "screening": screening.id,
                    "state": screening.state,
                    "cause": screening.cause,
                    "raw": raw,
                }
                for screening, raw in replies
            }
        ),
    )


def invalidate_screenings(database: Queryable, address: str, bought_before: datetime) -> None:
    """Prevent the reuse of results for `address` that were requested up to `bought_before`."""
    database.execute(
        """UPDATE screenings SET invalidated = true
           WHERE address = %(address)s AND state IN ('scored', 'no_data')
               AND started_at <= %(before)s""",
        address=address,
        before=bought_before,
    )
