"""Each pair's recently quoted prices. Both directions of a pair share its rows."""

from adapters.postgres.database import Queryable
from workflows.swaps.prices import PriceRange


def get_price_range(
    database: Queryable, sell: str, buy: str, window_seconds: float
) -> PriceRange | None:
    """Return the range of prices of `sell` in `buy` in the last `window_seconds`, if any."""
    [(lowest, highest)] = database.fetch_rows(
        """SELECT min(lowest), max(highest) FROM pair_prices
           WHERE base = %(base)s AND counter = %(counter)s
               AND quoted_at > now() - make_interval(secs => %(window)s)""",
        base=min(sell, buy),
        counter=max(sell, buy),
        window=window_seconds,
    )
    if lowest is None:
        return None
    stored = PriceRange(lowest, highest)
    return stored if sell < buy else stored.invert()


def list_stale_pairs(database: Queryable, max_age_seconds: float) -> list[tuple[str, str]]:
    """Return each pair that was ever quoted, and has no price from the last `max_age_seconds`."""
    rows = database.fetch_rows(
        """SELECT base, counter FROM pair_prices GROUP BY base, counter
           HAVING max(quoted_at) < now() - make_interval(secs => %(max_age)s)""",
        max_age=max_age_seconds,
    )
    return [(row.base, row.counter) for row in rows]


def record_price(
    database: Queryable, sell: str, buy: str, price: float, window_seconds: float
) -> None:
    """Add `price` to the current second's range, and delete rows older than `window_seconds`."""
    # NOT EXISTS avoids the row lock, which would serialize a flood of quotes.
    database.execute(
        """WITH expired AS (
               DELETE FROM pair_prices WHERE (base, counter, quoted_at) IN (
                   SELECT base, counter, quoted_at FROM pair_prices
                   WHERE base = %(base)s AND counter = %(counter)s
                       AND quoted_at < now() - make_interval(secs => %(window)s)
                   FOR UPDATE SKIP LOCKED)
           )
           INSERT INTO pair_prices AS stored (base, counter, quoted_at, lowest, highest)
           SELECT %(base)s, %(counter)s, date_trunc('second', now()), %(price)s, %(price)s
           WHERE NOT EXISTS (
               SELECT FROM pair_prices
               WHERE base = %(base)s AND counter = %(counter)s
                   AND quoted_at = date_trunc('second', now())
                   AND %(price)s BETWEEN lowest AND highest)
           ON CONFLICT (base, counter, quoted_at) DO UPDATE SET
               lowest = least(stored.lowest, excluded.lowest),
               highest = greatest(stored.highest, excluded.highest)""",
        base=min(sell, buy),
        counter=max(sell, buy),
        price=price if sell < buy else 1 / price,
        window=window_seconds,
    )
