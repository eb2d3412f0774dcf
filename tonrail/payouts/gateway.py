"""The API calls of a payout. Results stay plain JSON, since a file may have 500,000 rows."""

from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any

from tonrail_client import Client
from tonrail_client.session import quote_segment

Json = dict[str, Any]
_ADDRESSES_PER_CALL = 20_000


class PayoutGateway:
    """Arguments have at most 1,000 items, except for `count_unscreened`."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def list_currencies(self) -> list[Json]:
        return list(self._client.get_json("/v1/currencies")["items"])

    def check_requests(self, kind: str, requests: Sequence[Json]) -> list[Json]:
        """Return `{error}` or `{request, fee, total, bounds_error, allowances}` for each row."""
        return list(self._post("/v1/payouts/checks", kind=kind, requests=requests)["items"])

    def list_keys(self, batch: str) -> list[str]:
        return list(self._client.get_json(f"/v1/payouts/{quote_segment(batch)}/keys")["items"])

    def get_operations(self, keys: Sequence[str]) -> dict[str, Json]:
        operations = self._post("/v1/operations/lookup", keys=keys)["items"]
        return {operation["key"]: operation for operation in operations}

    def find_duplicate_row(
        self, suffixes: Sequence[str], excluded_batch: str | None
    ) -> Json | None:
        """Return `{key, created_at}` of the newest paid or unfinished row in another batch."""
        row: Json | None = self._post(
            "/v1/payouts/duplicates", suffixes=suffixes, excluded_batch=excluded_batch
        )
        return row

    def count_unscreened(self, addresses: Sequence[str]) -> int:
        """Return an upper bound: two spellings of one address may be counted in separate calls."""
        return sum(
            self._post("/v1/payouts/screenings", addresses=chunk)["count"]
            for chunk in batched(dict.fromkeys(addresses), _ADDRESSES_PER_CALL, strict=False)
        )

    def get_available_balance(self, account: str, currency: str) -> str:
        return self._client.get_balances(account)[currency]["available"]

    def submit_rows(
        self,
        batch: str,
        kind: str,
        requests_by_key: Mapping[str, Json],
        known_count: int,
        is_last: bool,
    ) -> list[Json]:
        """Submit the rows in one commit, and return `{operation, problem}` for each.

        It is refused unless `batch` has exactly `known_count` other operations.
        """
        path = f"/v1/payouts/{quote_segment(batch)}/rows"
        results = self._post(
            path, kind=kind, requests=requests_by_key, known_count=known_count, is_last=is_last
        )
        return list(results["items"])

    def count_in_progress(self, batch: str) -> int:
        return int(self._client.get_json(f"/v1/payouts/{quote_segment(batch)}/progress")["count"])

    def _post(self, path: str, **body: object) -> Any:
        return self._client.post_json(path, body, idempotent=True)
