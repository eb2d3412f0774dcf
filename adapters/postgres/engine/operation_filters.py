"""The SQL that selects operations by the filters of a list."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from adapters.postgres.database import Queryable
from adapters.postgres.keyset import Keyset
from workflows.access import Caller
from workflows.compliance.payout_files import build_key_prefix
from workflows.period import Period

# Each filter repeats the condition of the partial index that serves it.
_FILTERS = {
    "account": "account = ANY (ARRAY[%(account)s]) AND account <> ''",
    "address": "address = %(address)s AND address <> ''",
    "kind": "kind = %(kind)s",
    "status": "status = %(status)s",
    "key": "key = %(key)s",
    "currency": "currency = %(currency)s",
    "batch": "key >= %(key_prefix)s AND key < %(key_prefix)s || chr(127) AND NOT internal",
}
# A customer's operations are in two indexes. By leading column, the condition of each.
_CUSTOMER_BRANCHES = {
    "customer": "customer = ANY (ARRAY[%(customer)s]) AND customer <> account",
    "account": "account = ANY (ARRAY[%(customer)s]) AND account <> '' AND customer = %(customer)s",
}
# With one of these, `operations_pending` has every pending match. Otherwise only `runs` does.
_PENDING_INDEX_FILTERS = ("currency", "account", "customer")
_SCOPE = """(account ~ %(scope)s OR account = '' AND (
    NOT internal AND submitted_by = %(caller)s OR kind = 'deposit' AND %(unowned)s))"""


@dataclass(slots=True)
class OperationQuery:
    """Conditions on the table `operations`, with their parameters."""

    conditions: list[str] = field(default_factory=list)
    parameters: dict[str, object] = field(default_factory=dict)
    id_bounds: list[str] = field(default_factory=list)
    """Comparisons that apply to an operation id, such as `< %(cursor)s`."""
    id_sources: list[str] = field(default_factory=list)
    """Queries with one column, `id`, that must each contain the operation's id."""

    def add_filters(
        self, filters: Mapping[str, str], caller: Caller | None, *, has_currency: bool = False
    ) -> None:
        """Keep the operations that match `filters` and that `caller` may read.

        `has_currency` allows leaving out those that move no money, which makes a status cheaper.
        """
        self.conditions += [_FILTERS[name] for name in filters if name != "customer"]
        self.parameters |= filters
        if "batch" in filters:
            self.parameters["key_prefix"] = build_key_prefix(filters["batch"])
        if has_currency and filters.get("status", "completed") != "completed":
            self.conditions.append("currency IS NOT NULL")
        elif filters.get("status") == "pending" and filters.keys().isdisjoint(
            _PENDING_INDEX_FILTERS
        ):
            kind_filter = "WHERE kind = %(kind)s" if "kind" in filters else ""
            self.id_sources.append(f"SELECT id FROM runs {kind_filter}")
        if caller and caller.accounts:
            self.conditions.append(_SCOPE)
            self.parameters |= {
                "scope": caller.accounts.regex,
                "caller": caller.name,
                "unowned": caller.accounts.includes_unowned_deposits,
            }

    def add_metadata(self, metadata: Mapping[str, str]) -> None:
        for index, (key, value) in enumerate(metadata.items()):
            self.parameters[f"pair_{index}"] = f"{key}={value}"
            self.id_sources.append(
                f"SELECT operation_id AS id FROM metadata_pairs WHERE pair = %(pair_{index})s"
            )

    def add_id_bound(self, operator: str, operation_id: object) -> None:
        name = f"id_bound_{len(self.id_bounds)}"
        self.id_bounds.append(f"{operator} %({name})s")
        self.parameters[name] = operation_id

    def add_keyset(self, keyset: Keyset) -> None:
        if keyset.id is not None:
            self.add_id_bound(keyset.operator, keyset.id)

    def add_period(self, database: Queryable, period: Period) -> None:
        """Keep the operations created in `period`, which is first converted to a range of ids."""
        if not period:
            return
        in_period = """(%(start)s IS NULL OR created_at >= %(start)s)
                       AND (%(end)s IS NULL OR created_at < %(end)s)"""
        bounds = {"start": period.start, "end": period.end}
        # The planner cannot know that `operations_with_skewed_id` is nearly empty.
        min_id, max_id = database.fetch_rows(
            f"""SET LOCAL enable_seqscan = off; SET LOCAL jit = off;
                SELECT least(min(id), compute_min_operation_id(%(start)s, -60)),
                       greatest(max(id), compute_min_operation_id(%(end)s, 60))
                FROM (SELECT id FROM operations
                      WHERE {in_period} AND (id < compute_min_operation_id(created_at, -60)
                                             OR id >= compute_min_operation_id(created_at, 60))
                      OFFSET 0) AS skewed""",
            **bounds,
        )[0]
        if period.start:
            self.add_id_bound(">=", min_id)
        if period.end:
            self.add_id_bound("<=", max_id)
        self.conditions.append(in_period)
        self.parameters |= bounds

    def build_bounds(self, column: str) -> str:
        """Return the condition that `column`, an operation's id, is within the bounds."""
        return " AND ".join(f"{column} {bound}" for bound in self.id_bounds) or "true"

    def build_id_query(self, keyset: Keyset, last_condition: str = "true") -> str:
        """Return the query of the first `%(limit)s` matching ids, in the order of `keyset`.

        `last_condition` may be costly: it is tested on no more rows than the page needs.
        """
        branches = {"account" if "account" in self.parameters else "": "true"}
        if "customer" in self.parameters:
            branches = _CUSTOMER_BRANCHES
        is_batch = "batch" in self.parameters
        is_narrow = is_batch or self.parameters.get("status", "completed") != "completed"
        queries = []
        for leading_column, branch in branches.items():
            condition = f"{branch} AND {self._build_condition()}"
            if is_batch:  # Or the planner could scan every newer operation to find an old batch.
                condition = f"id = ANY (ARRAY(SELECT id::text FROM operations WHERE {condition}))"
            # With `= ANY`, only the leading column's index gives this order. By id alone, the
            # planner could scan every newer operation to find those of a large, inactive account.
            columns = [leading_column, "id"] if leading_column and not is_narrow else ["id"]
            queries.append(
                f"""(SELECT id FROM operations WHERE {condition} AND {last_condition}
                     ORDER BY {keyset.build_order(*columns)} LIMIT %(limit)s)"""
            )
        return f"""SELECT id::text FROM ({" UNION ALL ".join(queries)}) AS matches
                   ORDER BY {keyset.build_order("matches.id")} LIMIT %(limit)s"""

    def _build_condition(self) -> str:
        # The planner does not carry an inequality into a subquery, so each repeats the bounds.
        in_bounds = self.build_bounds("id")
        subqueries = [
            f"id IN (SELECT id FROM ({source}) AS source WHERE {in_bounds})"
            for source in self.id_sources
        ]
        return " AND ".join([in_bounds, *self.conditions, *subqueries])
