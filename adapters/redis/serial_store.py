"""The watermark: the wallet's last serial and recent commit marks, kept outside Postgres."""

from collections.abc import Set

import redis

from adapters.redis.connection import PREFIX, translate_redis_errors
from workflows.chain.restore_detection import Watermark

_KEY = f"{PREFIX}wallet:serial"
_MARKS_KEY = f"{PREFIX}wallet:marks"
_RAISE_WATERMARK_SCRIPT = """
if tonumber(ARGV[1]) > tonumber(redis.call('GET', KEYS[1]) or -1) then
    redis.call('SET', KEYS[1], ARGV[1])
end"""


class SerialWatermarkStore:
    def __init__(self, client: redis.Redis) -> None:
        self._client = client
        self._raise_watermark = client.register_script(_RAISE_WATERMARK_SCRIPT)

    @translate_redis_errors()
    def get_watermark(self) -> Watermark:
        pipeline = self._client.pipeline()
        pipeline.get(_KEY)
        pipeline.smembers(_MARKS_KEY)
        serial, marks = pipeline.execute()
        return Watermark(None if serial is None else int(serial), frozenset(map(int, marks)))

    @translate_redis_errors()
    def add_mark(self, mark: int) -> None:
        """Add `mark`, which Postgres must have committed."""
        self._client.sadd(_MARKS_KEY, mark)

    def replace_marks(self, marks: Set[int], summary_mark: int) -> None:
        """Replace `marks` with `summary_mark`, which must have committed after them."""
        if summary_mark not in marks:
            self.add_mark(summary_mark)
        if replaced_marks := marks - {summary_mark}:
            with translate_redis_errors():
                self._client.srem(_MARKS_KEY, *replaced_marks)

    @translate_redis_errors()
    def record_serial(self, serial: int) -> None:
        """Raise the watermark to `serial`, which Postgres must have committed."""
        self._raise_watermark(keys=[_KEY], args=[serial])
