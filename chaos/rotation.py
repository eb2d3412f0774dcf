"""Two operators replace the active wallet, while the load and the other faults continue."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from typing import Any

import psycopg2

from chaos.chaos_run import ChaosRun
from chaos.plan import ProducerCall
from tests.support.waiting import wait_until
from workflows.chain.wallets import RetiredStatus

# A standby wallet first. After that, a retired one becomes active again.
_NEXT_WALLET_QUERY = """
    SELECT address FROM hot_wallets WHERE status IN ('standby', 'retired')
    ORDER BY status <> 'standby', id"""
_STOLEN_WALLET_QUERY = """
    SELECT address, ARRAY(SELECT account::text FROM deposit_addresses
                          WHERE hot_wallets.id IN (wallet_id, stolen_wallet_id)) AS accounts
    FROM hot_wallets WHERE status = 'stolen'"""
_rotation_lock = threading.Lock()


@contextmanager
def rotate_wallet(chaos_run: ChaosRun, _: random.Random) -> Iterator[None]:
    _replace_active_wallet(chaos_run, "retired")
    yield


@contextmanager
def declare_wallet_stolen(chaos_run: ChaosRun, _: random.Random) -> Iterator[None]:
    """Rotate with `--stolen`, then pay deposits to that wallet and to its deposit addresses."""
    _replace_active_wallet(chaos_run, "stolen")
    stolen = _wait_for_row(chaos_run, _STOLEN_WALLET_QUERY)
    deposits = chaos_run.plan.stolen_wallet_deposits
    for planned, account in zip(deposits, cycle([None, *stolen.accounts[:1]]), strict=False):
        if account:
            planned.fields["account"], planned.pays_own_address = account, True
        else:
            planned.fields["to"] = stolen.address
    chaos_run.producers.run_calls([ProducerCall("python", "python", deposits)], 0)
    yield


def _replace_active_wallet(chaos_run: ChaosRun, old_status: RetiredStatus) -> None:
    with _rotation_lock:
        address = _wait_for_row(chaos_run, _NEXT_WALLET_QUERY).address
        wait_until(lambda: chaos_run.operators.rotate_wallet(address, old_status))


def _wait_for_row(chaos_run: ChaosRun, query: str) -> Any:
    def fetch_rows() -> list[Any]:
        with suppress(psycopg2.OperationalError):  # Another fault has stopped Postgres.
            return chaos_run.environment.fetch_rows(query)
        return []

    return wait_until(fetch_rows)[0]
