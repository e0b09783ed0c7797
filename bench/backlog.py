"""A backlog in Kafka and a preloaded database, for the benchmarks that drain one into the other."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg

from harness import IRONWAKE, Servers, Timing, timed

Connection = psycopg.Connection[tuple[Any, ...]]

SERVER_SETTINGS = {
    "shared_buffers": "2GB",
    "max_wal_size": "8GB",
    "checkpoint_timeout": "1h",
    "work_mem": "64MB",
    "jit": "off",
    # The launcher waits this long between starts of a subscription's worker.
    "wal_retrieve_retry_interval": "100ms",
}


def tune(running: Servers) -> None:
    with psycopg.connect(running.target, autocommit=True) as admin:
        for name, setting in SERVER_SETTINGS.items():
            admin.execute(f"ALTER SYSTEM SET {name} = '{setting}'".encode())
    running.control("restart", "postgres")


def value(connection: Connection, query: str) -> Any:
    return connection.execute(query.encode()).fetchall()[0][0]


class Backlog:
    """The database `name` has the pipeline's first log applied, and its topic has the second log behind that."""

    def __init__(self, running: Servers, name: str, pipeline: Path, *settings: str) -> None:
        self.running, self.name, self.pipeline = running, name, pipeline
        self.settings = [word for setting in settings for word in ("--set", setting)]
        self.numbers = itertools.count()
        changes = pipeline.parent / "logs/000002.log"
        held_back = changes.rename(changes.with_suffix(".later"))
        self.administer(f"CREATE DATABASE {name}")
        self.ironwake(name, "run", "--once")
        with self.connect(name) as preloaded:
            preloaded.execute("VACUUM (FREEZE, ANALYZE)")
        held_back.rename(changes)
        self.ironwake(name, "capture", "--once")

    def url(self, database: str) -> str:
        return urlsplit(self.running.target)._replace(path=f"/{database}").geturl()

    def connect(self, database: str) -> Connection:
        return psycopg.connect(self.url(database), autocommit=True)

    def administer(self, statement: str) -> None:
        with psycopg.connect(self.running.target, autocommit=True) as admin:
            admin.execute(statement.encode())

    def ironwake(self, database: str, command: str, *rest: str) -> Timing:
        env = {"NAME": self.name, "QUEUE": self.running.queue, "TARGET": self.url(database)}
        return timed(IRONWAKE, *command.split(), self.pipeline, *self.settings, *rest, env=env)

    def status(self, database: str, mapping: str = "accounts") -> Any:
        return json.loads(self.ironwake(database, "status", "--json").stdout)["mappings"][mapping]

    def digest(self, database: str, table: str = "accounts") -> Any:
        """Of every column of every row, but for one with a negative key."""
        rows = f"string_agg(md5({table}::text), '' ORDER BY account_id)"
        with self.connect(database) as connection:
            return value(connection, f"SELECT md5({rows}) FROM {table} WHERE account_id >= 0")

    @contextmanager
    def fresh_copy(self) -> Iterator[str]:
        """A copy of the preloaded database, just after a checkpoint."""
        database = f"{self.name}{next(self.numbers)}"
        self.administer(f"CREATE DATABASE {database} TEMPLATE {self.name}")
        self.administer("CHECKPOINT")
        yield database
        self.administer(f"DROP DATABASE {database} WITH (FORCE)")
