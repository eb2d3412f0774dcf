"""The service's own addresses, which no request may pay."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property

from adapters.postgres.chain import chain_history
from adapters.postgres.database import Queryable
from adapters.postgres.deposits import addresses
from workflows.address import Address
from workflows.configuration import Configuration


class OwnAddresses:
    """Contains our wallets, the deposit addresses, and the jetton wallets known for both.

    It does not learn of a wallet that is added later. The pre-signing checks reject that one.
    """

    def __init__(self, configuration: Configuration, get_database: Callable[[], Queryable]) -> None:
        self._get_database, self._expected_count = get_database, len(configuration.currencies)
        self._addresses = {configuration.wallet.address}
        self._refresh_at = 0.0
        self._has_deposit_addresses = False
        self._deposit_check_at = 0.0 if configuration.deposit_addresses else math.inf

    def __contains__(self, address: object) -> bool:
        return bool(self.filter_addresses({str(address)}))

    def filter_addresses(self, candidates: set[str]) -> set[str]:
        """Return the service's own addresses among the raw `candidates`."""
        if len(self._addresses) < self._expected_count and time.monotonic() >= self._refresh_at:
            stored = chain_history.get_own_addresses(self._get_database())
            self._addresses = self._addresses | stored
            self._refresh_at = time.monotonic() + 1
        if not self._has_deposit_addresses and time.monotonic() >= self._deposit_check_at:
            self._has_deposit_addresses = addresses.has_addresses(self._get_database())
            self._deposit_check_at = time.monotonic() + 1
        found = candidates & self._addresses
        if self._has_deposit_addresses:
            found |= addresses.filter_watched(self._get_database(), candidates)
        return found


class BatchedOwnAddresses:
    """`own_addresses`, with one query for the `address` fields of all unvalidated `requests`."""

    def __init__(self, own_addresses: OwnAddresses, requests: Iterable[object]) -> None:
        self._own_addresses, self._requests = own_addresses, requests

    def __contains__(self, address: object) -> bool:
        return address in (self._found if address in self._candidates else self._own_addresses)

    @cached_property
    def _candidates(self) -> set[str]:
        candidates = set()
        for request in self._requests:
            if isinstance(request, dict) and isinstance(text := request.get("address"), str):
                with suppress(ValueError):
                    candidates.add(Address.parse(text).raw)
        return candidates

    @cached_property
    def _found(self) -> set[str]:
        return self._own_addresses.filter_addresses(self._candidates)
