"""Finds submissions in Celery's default queue, which other applications may use too.

They are reported and never moved, because nothing shows which installation they were meant for.
"""

import redis

from adapters.redis.connection import PREFIX

FIX_HINT = f'have producers send them again under the same keys, with queue="{PREFIX}celery"'

_MAX_INSPECTED_MESSAGES = 1000


def count_submissions(client: redis.Redis) -> int:
    """Count the `tonrail.submit` messages among the newest in the list `celery`, if readable."""
    try:
        messages = client.lrange("celery", 0, _MAX_INSPECTED_MESSAGES - 1)
    except redis.RedisError:
        return 0
    return sum('"tonrail.submit"' in str(message) for message in messages)
