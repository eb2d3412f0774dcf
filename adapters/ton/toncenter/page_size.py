"""The size of history pages. Toncenter times out on a page that holds too much data."""

MAX_PAGE_SIZE = 1000

_SUCCESSES_BEFORE_GROWTH = 4


class AdaptivePageSize:
    """Falls to a quarter after a failure, and doubles after several successes in a row."""

    def __init__(self) -> None:
        self.limit = MAX_PAGE_SIZE
        self._success_count = 0

    def record_failure(self) -> None:
        self.limit, self._success_count = max(1, self.limit // 4), 0

    def record_success(self) -> None:
        self._success_count += 1
        if self._success_count >= _SUCCESSES_BEFORE_GROWTH:
            self.limit, self._success_count = min(MAX_PAGE_SIZE, self.limit * 2), 0
