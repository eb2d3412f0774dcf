"""Connections to Postgres: single statements that commit by themselves, and transactions."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import sqlalchemy
from psycopg2.errors import ReadOnlySqlTransaction
from pydantic_core import to_json
from sqlalchemy import event, exc
from sqlalchemy.pool import ConnectionPoolEntry

from adapters.postgres.url import parse_database_url
from workflows.errors import DatabaseUnavailable

Row = sqlalchemy.Row[*tuple[Any, ...]]

# A process that freezes inside a transaction must release its row locks.
_TIMEOUTS = {
    "statement_timeout": "30s",
    "lock_timeout": "15s",
    "idle_in_transaction_session_timeout": "8s",
}
_CONNECTION_OPTIONS = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
    "application_name": "tonrail",
    "client_encoding": "utf8",
}


class Queryable(ABC):
    """Statements take psycopg2's `%(name)s` parameters."""

    @abstractmethod
    def fetch_rows(self, statement: str, /, **parameters: object) -> Sequence[Row]: ...

    def execute(self, statement: str, /, **parameters: object) -> None:
        self.fetch_rows(statement, **parameters)

    def fetch_column(self, statement: str, /, **parameters: object) -> list[Any]:
        return [row[0] for row in self.fetch_rows(statement, **parameters)]

    def fetch_value(self, statement: str, /, **parameters: object) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        return next(iter(self.fetch_column(statement, **parameters)), None)


class Transaction(Queryable):
    def __init__(self, connection: sqlalchemy.Connection) -> None:
        self.connection = connection
        self.commit_mark: int | None = None
        self.due_steps: set[str] = set()
        self.result_ids: set[str] = set()
        """Operations that end or become held, to be published after the commit."""
        self.commit_callbacks: list[Callable[[], object]] = []

    def notify_after_commit(self, step_keys: Iterable[str]) -> None:
        """Notify workers, once the transaction has committed, that runs are due at `step_keys`."""
        self.due_steps.update(step_keys)

    def call_after_commit(self, callback: Callable[[], object]) -> None:
        """Call `callback` once the transaction has committed, before workers are notified."""
        self.commit_callbacks.append(callback)

    def fetch_rows(self, statement: str, /, **parameters: object) -> Sequence[Row]:
        return _execute_statement(self.connection, statement, parameters)

    def acquire_advisory_locks(self, *names: str, shared: bool = False) -> None:
        """Hold an advisory lock on each of `names` until the transaction ends."""
        lock_function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        self.execute(
            f"""SELECT {lock_function}(lock_id) FROM (
                SELECT DISTINCT hashtextextended(name, 0) AS lock_id
                FROM unnest(%(names)s::text[]) AS name ORDER BY lock_id) AS lock_ids""",
            names=list(names),
        )


class Database(Queryable):
    """Safe to share between threads. It connects on first use, and keeps no session state."""

    def __init__(
        self,
        url: str,
        notify_steps: Callable[[Collection[str]], None] | None = None,
        publish_mark: Callable[[int], None] | None = None,
        publish_results: Callable[[Collection[str]], None] | None = None,
    ) -> None:
        """`notify_steps` receives the keys passed to `Transaction.notify_after_commit`."""
        self._notify_steps = notify_steps
        self._publish_mark = publish_mark
        self._publish_results = publish_results
        parameters = parse_database_url(url)
        # A pooler refuses start-up options and shares sessions between clients, so the timeouts
        # are set in each transaction. One that the URL's `options` sets is left as it is.
        self._set_timeouts = "".join(
            f"SET LOCAL {name} = '{value}'; "
            for name, value in _TIMEOUTS.items()
            if name not in parameters.get("options", "")
        )
        self._last_read_only_time = float("-inf")
        self._autocommit = self._create_engine(
            parameters, isolation_level="AUTOCOMMIT", pool_reset_on_return=None
        )
        self._transactional = self._create_engine(parameters, isolation_level="READ COMMITTED")

    def fetch_rows(self, statement: str, /, **parameters: object) -> Sequence[Row]:
        """Execute `statement`, which must be idempotent: it is resent after a lost connection."""

        def execute() -> Sequence[Row]:
            with self._autocommit.connect() as connection:
                # Statements that are sent together take one round trip and one transaction.
                return _execute_statement(connection, self._set_timeouts + statement, parameters)

        return self._call_with_reconnect(execute)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Yield a transaction. After `DatabaseUnavailable`, it may or may not have committed."""
        connection = self._call_with_reconnect(self._begin_transaction)
        with self._translate_errors(), connection:
            transaction = Transaction(connection)
            root_transaction = connection.get_transaction()
            assert root_transaction is not None
            with root_transaction:
                yield transaction
        if transaction.commit_mark and self._publish_mark:
            self._publish_mark(transaction.commit_mark)
        self.publish_results(transaction.result_ids)
        for callback in transaction.commit_callbacks:
            callback()
        if transaction.due_steps and self._notify_steps:
            self._notify_steps(transaction.due_steps)

    def publish_results(self, operation_ids: Collection[str]) -> None:
        """Wake the requests that wait for `operation_ids`. Call it after the commit."""
        if operation_ids and self._publish_results:
            self._publish_results(operation_ids)

    def check_connection(self) -> None:
        """Raise `DatabaseUnavailable` unless Postgres responds and accepts writes."""

        def check() -> None:
            with self._autocommit.connect() as connection:
                self._require_writable(connection)

        self._call_with_reconnect(check)

    def close(self) -> None:
        self._autocommit.dispose()
        self._transactional.dispose()

    def _begin_transaction(self) -> sqlalchemy.Connection:
        with ExitStack() as on_failure:
            connection = on_failure.enter_context(self._transactional.connect())
            self._require_writable(connection)
            on_failure.pop_all()
        return connection

    def _require_writable(self, connection: sqlalchemy.Connection) -> None:
        """Set the timeouts on `connection`, and fail as a write would if it is read-only."""
        statement = f"{self._set_timeouts}SHOW transaction_read_only"
        if connection.exec_driver_sql(statement).scalar() == "on":
            raise exc.InternalError(statement, None, ReadOnlySqlTransaction())

    def _call_with_reconnect[Result](self, action: Callable[[], Result]) -> Result:
        """Call `action`, and once more if its pooled connection was closed or read-only."""
        with self._translate_errors():
            try:
                return action()
            except exc.DBAPIError as error:
                if isinstance(error.orig, ReadOnlySqlTransaction):
                    self._last_read_only_time = time.monotonic()
                elif not error.connection_invalidated:
                    raise
            return action()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except exc.TimeoutError:
            raise DatabaseUnavailable("every connection to Postgres is busy") from None
        except exc.DBAPIError as error:
            if isinstance(error.orig, ReadOnlySqlTransaction):
                self._last_read_only_time = time.monotonic()
                raise DatabaseUnavailable("Postgres is unavailable: it is read-only") from None
            is_transient = isinstance(error, exc.OperationalError | exc.InterfaceError)
            if not is_transient and not error.connection_invalidated:
                raise
            cause = str(error.orig).strip().partition("\n")[0]
            raise DatabaseUnavailable(f"Postgres is unavailable: {cause}") from None

    def _create_engine(self, parameters: dict[str, str], **options: Any) -> sqlalchemy.Engine:
        engine = sqlalchemy.create_engine(
            "postgresql+psycopg2://",
            connect_args=_CONNECTION_OPTIONS | parameters,
            hide_parameters=True,
            use_native_hstore=False,
            pool_size=10,
            max_overflow=0,
            pool_timeout=15,
            pool_use_lifo=True,
            **options,
        )
        event.listen(engine, "checkout", self._discard_outdated_connection)
        return engine

    def _discard_outdated_connection(
        self, _: object, entry: ConnectionPoolEntry, __: object
    ) -> None:
        """Replace `entry` if it predates a read-only error: it may be on a demoted primary."""
        if entry.info.setdefault("connect_time", time.monotonic()) < self._last_read_only_time:
            raise exc.DisconnectionError


def dump_json(value: object) -> str:
    return to_json(value).decode()


def _execute_statement(
    connection: sqlalchemy.Connection, statement: str, parameters: dict[str, object]
) -> Sequence[Row]:
    result = connection.exec_driver_sql(statement, parameters)
    return result.all() if result.returns_rows else []
