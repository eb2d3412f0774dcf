"""The inputs of the invariant checks."""

import math
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import psycopg2
from psycopg2.extras import NamedTupleCursor

from chaos.amounts import parse_amount
from chaos.invariants.chain import ChainHistory
from chaos.plan import LoadPlan, PlannedRequest
from chaos.response_log import ResponseLog


class Violation(NamedTuple):
    promise: str
    message: str
    key: str | None = None


@dataclass
class RestoreRecord:
    restored_at: float
    lost_operation_count: int
    lost_screening_counts: Counter[str]
    """The paid calls, by address, of which the restored database has no row."""
    later_keys: set[str] = field(default_factory=set)
    """The requests first submitted between the restore and the resume."""
    resumed_at: float = math.inf


def execute_query(database_url: str, statement: str, *parameters: object) -> list[Any]:
    with closing(psycopg2.connect(database_url, cursor_factory=NamedTupleCursor)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        cursor.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description is not None else []


@dataclass
class ObservedState:
    plan: LoadPlan
    response_log: ResponseLog
    chain: ChainHistory
    wallet_balances: dict[str, dict[str, str]]
    """On the chain, by ledger book and currency code."""
    address_balances: dict[str, dict[str, str]]
    """On the chain, by the account that owns the deposit address and by currency code."""
    aml_report: dict[str, Any]
    database_url: str
    step_starts: list[tuple[str, int]]
    """The operation id and epoch of each execution of the probe step."""
    webhooks: set[tuple[str, str]]
    outflow_limits: dict[str, str]
    restore_record: RestoreRecord | None

    def fetch_rows(self, statement: str, *parameters: object) -> list[Any]:
        return execute_query(self.database_url, statement, *parameters)

    def list_requests(self, kind: str) -> list[PlannedRequest]:
        return [planned for planned in self.plan.requests if planned.kind == kind]

    def get_status(self, key: str) -> str | None:
        return self.operations[key].status if key in self.operations else None

    @cached_property
    def keyed_operations(self) -> list[tuple[str, Any]]:
        """Each planned operation with its key. Deposits are matched by currency and amount."""
        deposits = {
            get_currency_and_amount(planned): planned.key
            for planned in self.list_requests("deposit")
        }
        rows = self.fetch_rows(
            """SELECT id, key, internal, kind, status, reason, account, currency, amount::bigint,
                      customer, submitted_by, outputs, request -> 'metadata' AS metadata,
                      extract(epoch FROM finished_at)::float AS finished_at
               FROM operations
               WHERE kind NOT IN ('wallet_move', 'consolidation', 'address_handover')"""
        )
        return [
            (deposits.get((row.currency, row.amount), row.key) if row.internal else row.key, row)
            for row in rows
        ]

    @cached_property
    def operations(self) -> dict[str, Any]:
        return dict(self.keyed_operations)

    @cached_property
    def keys_by_id(self) -> dict[str, str]:
        """Plan keys by operation id."""
        return {row.id: key for key, row in self.keyed_operations}

    def get_fee(self, key: str) -> int:
        """Return the fee, in base units, recorded in the outputs of the operation with `key`."""
        row = self.operations[key]
        charged = (row.outputs or {}).get("fee.calculate")
        return parse_amount(row.currency, charged["fee"]) if charged else 0

    def format_history(self, key: str) -> list[str]:
        lines = [str(planned) for planned in self.plan.requests if planned.key == key]
        lines += map(str, self.response_log.responses.get(key, ()))
        for table, column, order in (
            ("operations", "id", "id"),
            ("runs", "id", "id"),
            ("history", "operation_id", "at"),
            ("transfer_attempts", "operation_id", "number"),
            ("entries", "reference", "id"),
        ):
            ids = [row.id for stored_key, row in self.keyed_operations if stored_key == key]
            rows = self.fetch_rows(
                f"""SELECT jsonb_strip_nulls(to_jsonb({table}))::text AS text FROM {table}
                    WHERE {column} = ANY (%s::text[]) ORDER BY {order}""",
                ids,
            )
            lines += (f"{table}: {row.text}" for row in rows)
        return lines


def get_currency_and_amount(planned: PlannedRequest) -> tuple[str, int]:
    currency = planned.fields.get("currency") or planned.fields["sell"]
    return currency, parse_amount(currency, planned.fields["amount"])


def compute_percentage(percent: str, amount: int) -> int:
    return math.ceil(amount * Fraction(percent) / 100)
