"""a backlog from Kafka into PostgreSQL, beside PostgreSQL's logical replication of the same transactions"""

import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg

from harness import IRONWAKE, Bench, Servers, require, servers, timed
from workload import CHANGES, ROWS, write_workload

Connection = psycopg.Connection[tuple[Any, ...]]

OURS, PEER = "ironwake apply", "logical replication"
PATIENCE_SECONDS = 900
SERVER_SETTINGS = {
    "shared_buffers": "2GB",
    "max_wal_size": "8GB",
    "checkpoint_timeout": "1h",
    "work_mem": "64MB",
    "jit": "off",
    # The launcher waits this long between starts of a subscription's worker.
    "wal_retrieve_retry_interval": "100ms",
}

# Runs the journal's units on the publisher, each as one transaction.
REPLAY = """
CREATE PROCEDURE replay() LANGUAGE plpgsql AS $$
DECLARE
    change record;
    a accounts;
    open_unit bigint;
BEGIN
    FOR change IN SELECT (line->>'unit')::bigint AS unit, line->>'op' AS op, line->'row' AS fields
                  FROM journal ORDER BY n LOOP
        IF change.unit <> open_unit THEN
            COMMIT;
        END IF;
        open_unit := change.unit;
        a := jsonb_populate_record(NULL::accounts, change.fields);
        IF change.op = 'insert' THEN
            INSERT INTO accounts SELECT a.*;
        ELSIF change.op = 'update' THEN
            UPDATE accounts SET ({columns}) = ({values}) WHERE account_id = a.account_id;
        ELSE
            DELETE FROM accounts WHERE account_id = a.account_id;
        END IF;
    END LOOP;
END $$
"""


def value(connection: Connection, query: str) -> Any:
    return connection.execute(query.encode()).fetchall()[0][0]


def await_true(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        require(time.monotonic() < deadline, "logical replication did not finish")
        time.sleep(0.01)


class Contest:
    """Each run starts from its own copy of one preloaded database, and must end equal to the publisher's table."""

    def __init__(self, bench: Bench, running: Servers) -> None:
        self.running = running
        self.numbers = itertools.count()
        with self.connect("ironwake") as admin:
            for name, setting in SERVER_SETTINGS.items():
                admin.execute(f"ALTER SYSTEM SET {name} = '{setting}'".encode())
        running.control("restart", "postgres")
        self.admin = self.connect("ironwake")

        journal = bench.directory / "journal.jsonl"
        self.pipeline = write_workload(bench, "cics", "--journal", journal)
        self.fill_queue()
        self.fill_publisher(journal, bench.size(ROWS))

    def url(self, database: str) -> str:
        return urlsplit(self.running.target)._replace(path=f"/{database}").geturl()

    def connect(self, database: str) -> Connection:
        return psycopg.connect(self.url(database), autocommit=True)

    def ironwake(self, command: str, database: str) -> float:
        env = {"NAME": "bench", "QUEUE": self.running.queue, "TARGET": self.url(database)}
        return timed(IRONWAKE, command, self.pipeline, "--once", env=env).seconds

    def fill_queue(self) -> None:
        """Applies the preload alone, then publishes the changes behind it."""
        changes = self.pipeline.parent / "logs/000002.log"
        held_back = changes.rename(changes.with_suffix(".later"))
        self.admin.execute("CREATE DATABASE preloaded")
        self.ironwake("run", "preloaded")
        with self.connect("preloaded") as preloaded:
            preloaded.execute("VACUUM (FREEZE, ANALYZE) accounts")
        held_back.rename(changes)
        self.ironwake("capture", "preloaded")

    def fill_publisher(self, journal: Path, preloaded_rows: int) -> None:
        self.admin.execute("CREATE DATABASE publisher TEMPLATE preloaded")
        self.publisher = publisher = self.connect("publisher")
        publisher.execute("CREATE UNLOGGED TABLE journal (n bigserial, line jsonb)")
        with journal.open(encoding="utf-8") as lines, publisher.cursor().copy("COPY journal (line) FROM STDIN") as copy:
            for line in itertools.islice(lines, preloaded_rows, None):
                copy.write_row([line])
        columns = [column.name for column in publisher.execute("TABLE accounts LIMIT 0").description or []][1:]
        values = ", ".join(f"a.{column}" for column in columns)
        publisher.execute(REPLAY.format(columns=", ".join(columns), values=values).encode())
        publisher.execute("CREATE PUBLICATION changes FOR TABLE accounts")
        publisher.execute("SELECT pg_create_logical_replication_slot('backlog', 'pgoutput')")
        publisher.execute("SET synchronous_commit = off")
        publisher.execute("CALL replay()")
        publisher.execute("RESET synchronous_commit")
        # The subscriber has finished when it has this last transaction.
        publisher.execute("INSERT INTO accounts (account_id) VALUES (-1)")
        publisher.execute("DROP TABLE journal")
        publisher.execute("VACUUM ANALYZE accounts")
        self.right_answer = self.digest(publisher)

    @staticmethod
    def digest(connection: Connection) -> Any:
        rows = "string_agg(md5(accounts::text), '' ORDER BY account_id)"
        return value(connection, f"SELECT md5({rows}) FROM accounts WHERE account_id >= 0")

    def measure(self, drain: Callable[[str, Connection], float]) -> float:
        database = f"run{next(self.numbers)}"
        self.admin.execute(f"CREATE DATABASE {database} TEMPLATE preloaded".encode())
        with self.connect(database) as target:
            self.admin.execute("CHECKPOINT")
            seconds = drain(database, target)
            require(self.digest(target) == self.right_answer, f"{drain.__name__} differs from the publisher's table")
        self.admin.execute(f"DROP DATABASE {database} WITH (FORCE)".encode())
        return seconds

    def drain_by_ironwake(self, database: str, _target: Connection) -> float:
        return self.ironwake("apply", database)

    def drain_by_subscription(self, database: str, target: Connection) -> float:
        """The clock starts only once the publisher streams, which leaves out the start of the workers."""
        self.publisher.execute("SELECT pg_copy_logical_replication_slot('backlog', %s)", [database])
        options = "create_slot = false, copy_data = false, binary = true"
        source = f"CONNECTION '{self.url('publisher')}' PUBLICATION changes"
        target.execute(f"CREATE SUBSCRIPTION {database} {source} WITH ({options})".encode())
        await_true(lambda: value(target, f"SELECT active FROM pg_replication_slots WHERE slot_name = '{database}'"))
        started = time.perf_counter()
        await_true(lambda: value(target, "SELECT count(*) FROM accounts WHERE account_id = -1"))
        seconds = time.perf_counter() - started
        target.execute(f"DROP SUBSCRIPTION {database}".encode())
        return seconds


def run(bench: Bench) -> None:
    with servers() as running:
        contest = Contest(bench, running)
        with contest.admin, contest.publisher:
            contenders = {
                OURS: lambda: contest.measure(contest.drain_by_ironwake),
                PEER: lambda: contest.measure(contest.drain_by_subscription),
            }
            bench.ratio(bench.compare(bench.size(CHANGES), "changes", contenders), OURS, PEER)
