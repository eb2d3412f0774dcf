"""Private Postgres and Redis servers, each with its files in one directory."""

import os
import secrets
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from signal import SIGINT, SIGQUIT
from typing import Any, Self
from urllib.parse import quote

import psycopg2
import redis
from psycopg2 import errors, sql

from tonrail.sandbox import programs
from tonrail.sandbox.errors import SandboxError
from tonrail.sandbox.processes import Process
from tonrail.sandbox.state import HOST, State, write_private_file


class Server(ABC):
    """Listens on a loopback port, behind a password. Both stay the same across restarts."""

    package: programs.Package

    def __init__(self, directory: Path | str, settings: Mapping[str, object] | None = None) -> None:
        """`settings` are added to the server's own configuration."""
        self._settings = settings or {}
        self.directory = Path(directory).resolve()
        self.log = self.directory / f"{self.package.name}.log"
        self.process: Process | None = None
        self._state = State(self.directory / f"{self.package.name}.json")
        self.port = self._state.reserve_port("port")
        self._password = self._state.get_or_create("password", lambda: secrets.token_hex(16))

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.running

    def get_program_path(self, name: str) -> Path:
        """Return the path of the server's program `name`, such as `pg_dump`."""
        return programs.locate_package(self.package) / name

    def start(self) -> None:
        """Start the server and wait until it responds."""
        if self.running:
            return
        self.stop()
        self.process = self._launch()
        try:
            self.process.wait_until(self._is_responding, f"{self.package.program} to start")
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self.process:
            self.process.stop()

    def crash(self) -> None:
        """End the server without letting it save anything."""
        if self.process:
            self.process.kill()

    @abstractmethod
    def _launch(self) -> Process: ...

    @abstractmethod
    def _is_responding(self) -> bool: ...


class Postgres(Server):
    package = programs.POSTGRES

    @property
    def url(self) -> str:
        return self._build_url("postgres")

    def create_database(self, name: str) -> str:
        """Create the database `name` unless it exists, and return its URL."""
        with suppress(errors.DuplicateDatabase):
            self._execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return self._build_url(name)

    @contextmanager
    def refuse_writes(self, database: str) -> Iterator[None]:
        """End the sessions of `database`, and make those opened in the block read-only.

        They stay read-only after the block, as sessions on a demoted primary do.
        """
        alter = sql.SQL("ALTER DATABASE {} ").format(sql.Identifier(database))
        self._execute(alter + sql.SQL("SET default_transaction_read_only = on"))
        try:
            self._execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s",
                database,
            )
            yield
        finally:
            self._execute(alter + sql.SQL("RESET default_transaction_read_only"))

    def create_standby(self, directory: Path | str) -> Postgres:
        """Copy this server to `directory`, and return the copy, a streaming standby to start."""
        standby = Postgres(directory)
        standby._password = self._password
        standby._state.set("password", self._password)
        options = [f"--host={HOST}", f"--port={self.port}", "--write-recovery-conf"]
        standby._create_cluster("pg_basebackup", lambda _: [*options, "--checkpoint=fast"])
        return standby

    def set_synchronous_replication(self, enabled: bool) -> None:
        """Make each commit wait for a standby if `enabled`, so that a failover loses none."""
        self._execute("ALTER SYSTEM SET synchronous_standby_names = %s", "*" if enabled else "")
        self._execute("SELECT pg_reload_conf()")
        if enabled and self.process:
            query = "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'"
            self.process.wait_until(lambda: self._execute(query), "a synchronous standby")

    def promote(self) -> None:
        """Turn this standby into a primary, and return when it accepts writes."""
        if not self._execute("SELECT pg_promote()"):
            raise SandboxError(f"The standby was not promoted within 60 s. See {self.log}")

    def crash(self) -> None:
        # SIGQUIT skips the checkpoint, so the next start recovers from the log as after SIGKILL.
        # Unlike SIGKILL, it takes every backend along and frees the shared memory.
        if process := self.process:
            process.send_signal(SIGQUIT)
            process.stop()

    def _execute(self, statement: str | sql.Composable, *parameters: object) -> Any:
        """Execute `statement` in the database `postgres`, and return its first value, if any."""
        with closing(psycopg2.connect(self.url)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(statement, parameters or None)
            row = cursor.fetchone() if cursor.description else None
            return row[0] if row else None

    def _build_url(self, database: str) -> str:
        return f"postgresql://tonrail:{self._password}@{HOST}:{self.port}/{quote(database)}"

    def _launch(self) -> Process:
        cluster = self.directory / "cluster"
        if not cluster.exists():
            initdb_options = ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
            self._create_cluster(
                "initdb", lambda path: [f"--pwfile={path}/password", *initdb_options]
            )
        settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            "max_connections": 300,
            **self._settings,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        return self._spawn("postgres", cluster, lambda path: ["-D", f"{path}/data", *options])

    def _create_cluster(self, program: str, arguments: Callable[[str], list[str]]) -> None:
        """Create the data directory with `program`, which is initdb or pg_basebackup."""
        cluster = self.directory / "cluster"
        # Renamed when complete, so that an interrupted start leaves no partial cluster.
        temporary_directory = cluster.with_suffix(".new")
        shutil.rmtree(temporary_directory, ignore_errors=True)
        temporary_directory.mkdir(mode=0o700)
        write_private_file(temporary_directory / "password", self._password)
        if account := self.package.account:
            for owned in (temporary_directory / "password", temporary_directory):
                os.chown(owned, account.pw_uid, account.pw_gid)
        options = ["--username=tonrail", "--no-sync"]
        process = self._spawn(
            program,
            temporary_directory,
            lambda path: ["-D", f"{path}/data", *options, *arguments(path)],
        )
        try:
            process.wait_until(
                lambda: process.exit_code == 0, f"{program} to make a database cluster"
            )
        finally:
            process.stop()
        temporary_directory.rename(cluster)

    def _spawn(self, name: str, directory: Path, arguments: Callable[[str], list[str]]) -> Process:
        """Run program `name`. `arguments` receives a path by which it can reach `directory`."""
        account = self.package.account
        # Another account cannot pass through a private parent, such as root's home, but it
        # can go straight in through a descriptor that we opened.
        descriptor = os.open(directory, os.O_RDONLY)
        path = (
            f"/proc/self/fd/{descriptor}" if account and sys.platform == "linux" else str(directory)
        )
        try:
            return Process(
                [self.get_program_path(name), *arguments(path)],
                self.log,
                environment={
                    "PATH": os.defpath,
                    "LC_ALL": "C",
                    "TZ": "UTC",
                    "PGPASSWORD": self._password,
                },
                account=account,
                descriptors=[descriptor],
                stop_signal=SIGINT,  # SIGTERM would wait for every client to leave.
                orphan_signal=SIGQUIT,
            )
        finally:
            os.close(descriptor)

    def _is_responding(self) -> bool:
        try:
            psycopg2.connect(self.url, connect_timeout=2).close()
        except psycopg2.OperationalError:
            return False
        return True


class Redis(Server):
    """With `persistent`, its data survives `stop`. After `crash` it always starts empty."""

    package = programs.REDIS

    def __init__(
        self,
        directory: Path | str,
        *,
        persistent: bool = False,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(directory, settings)
        self._persistent = persistent
        self._data_directory = self.directory / "redis-data"

    @property
    def url(self) -> str:
        return f"redis://:{self._password}@{HOST}:{self.port}/0"

    def crash(self) -> None:
        """Kill the server and delete its data, as when its host is lost."""
        super().crash()
        shutil.rmtree(self._data_directory, ignore_errors=True)

    def demote(self, primary: Redis | None = None) -> None:
        """Become a read-only replica of `primary`. With None, only refuse writes."""
        port = primary.port if primary else self._state.reserve_port("absent primary port")
        with redis.Redis.from_url(self.url) as client:
            client.config_set("masterauth", (primary or self)._password)
            client.execute_command("REPLICAOF", HOST, port)

    def promote(self) -> None:
        """Stop replicating, and accept writes."""
        with redis.Redis.from_url(self.url) as client:
            client.execute_command("REPLICAOF", "NO", "ONE")

    def _launch(self) -> Process:
        self._data_directory.mkdir(mode=0o700, exist_ok=True)
        # In a file, since other users can read a command line.
        settings = self.directory / "redis.conf"
        write_private_file(
            settings,
            f"bind {HOST}\nport {self.port}\nrequirepass {self._password}\n"
            'maxmemory-policy noeviction\nsave ""\n'
            # Without fsync, the append-only file still survives the end of the process.
            f"appendonly {'yes' if self._persistent else 'no'}\nappendfsync no\n"
            + "".join(f"{name} {value}\n" for name, value in self._settings.items()),
        )
        return Process(
            [self.get_program_path("redis-server"), settings],
            self.log,
            directory=self._data_directory,
        )

    def _is_responding(self) -> bool:
        try:
            with redis.Redis.from_url(self.url, socket_timeout=2) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False
