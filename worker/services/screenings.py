"""Estimating what screening a set of addresses would cost."""

from collections.abc import Collection

from adapters.postgres.compliance import screenings
from adapters.postgres.database import Database
from workflows.address import Address
from workflows.configuration import AmlConfiguration


class ScreeningService:
    def __init__(self, aml: AmlConfiguration, database: Database) -> None:
        self._aml, self._database = aml, database

    def count_unscreened(self, addresses: Collection[str]) -> int:
        """Count the `addresses` with no fresh screening, each of which costs a paid call."""
        raw_addresses = {Address.parse(address).raw for address in addresses}
        stored = screenings.get_latest_screenings(
            self._database, self._aml.provider or "", raw_addresses
        )
        max_age_hours = self._aml.policy.max_age_hours
        fresh = [item for item in stored.values() if item.get_fresh_result(max_age_hours)]
        return len(raw_addresses) - len(fresh)
