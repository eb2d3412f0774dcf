"""The deposit address routes, in their own sandbox: `SeededService` has addresses turned off."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from benchmarks.deposit_addresses import store_addresses
from benchmarks.endpoints.http_service import HttpService
from benchmarks.endpoints.timers import time_call
from benchmarks.endpoints.web import time_get, time_post
from benchmarks.load import generate_keys
from benchmarks.options import Options

_SMALL_ADDRESS_COUNT = 1000


class AddressService(HttpService):
    """A service with `options.stored` deposit addresses."""

    def __init__(self, cleanup: ExitStack, directory: Path, options: Options) -> None:
        configuration = {"deposit_addresses": {"interval_seconds": None}}
        super().__init__(cleanup, directory, options, configuration)
        self.address = self.client.get_deposit_address("known")["address"]
        store_addresses(self, options.stored - 1)


def start_small_service(cleanup: ExitStack, directory: Path, options: Options) -> AddressService:
    return AddressService(cleanup, directory, replace(options, stored=_SMALL_ADDRESS_COUNT))


MEASUREMENTS = {
    "issue": time_call(
        lambda service: service.send_request(
            "POST", f"/v1/accounts/{generate_keys(1)[0]}/deposit-address", {}
        )
    ),
    "issue_again": time_post("/v1/accounts/known/deposit-address", {}, "{address}"),
    "report": time_get("/v1/deposit-addresses/{address}", "known"),
    "audit": time_post("/v1/deposit-addresses/{address}/audit", {}, "known", operator=True),
}
