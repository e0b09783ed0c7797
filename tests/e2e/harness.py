"""What the end-to-end tests share: running ironwake, its servers, and reading targets. Fixtures are in conftest.py."""

import datetime
import json
import os
import re
import signal
import sqlite3
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest
import yaml
from psycopg.types.json import set_json_loads

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
BINARY = Path(os.environ.get("IRONWAKE", ROOT / "build/ironwake")).resolve()
PATIENCE_SECONDS = 120

CHECKED_ENVIRONMENT = {
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "G_SLICE": "always-malloc",
    "G_DEBUG": "fatal-criticals",
}
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|:\d+:\d+: runtime error: ")


def shared(relative=""):
    """A path in ../shared. Skips the test where that folder is absent."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent", allow_module_level=True)
    return SHARED / relative


def wait_until(condition, what="the condition", timeout=PATIENCE_SECONDS):
    """Polls `condition` and returns its first true result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def parse_json(text):
    """Keeps every digit: a number with a fraction becomes a Decimal."""
    return json.loads(text, parse_float=Decimal)


def parse_jsonl(text):
    return [parse_json(line) for line in text.split("\n") if line]


def read_jsonl(path):
    return parse_jsonl(Path(path).read_text(encoding="utf-8"))


def write_yaml(path, settings):
    """All at once, since a process that was just started may be reading it."""
    draft = Path(f"{path}.draft")
    draft.write_text(yaml.safe_dump(json.loads(json.dumps(settings, default=str)), sort_keys=False))
    draft.replace(path)
    return path


class Process:
    """A running or finished ironwake. Its output can be read at any time."""

    def __init__(self, arguments, cwd, env, stdin):
        self.command = [str(word) for word in (BINARY, *arguments)]
        self._files = tempfile.TemporaryDirectory(prefix="ironwake-output.")
        self._in, self._out, self._err = (Path(self._files.name, name) for name in ("in", "out", "err"))
        self._in.write_bytes(stdin.encode() if isinstance(stdin, str) else stdin)
        with self._in.open("rb") as source, self._out.open("wb") as out, self._err.open("wb") as err:
            self._child = subprocess.Popen(
                self.command, cwd=cwd, env=env, stdin=source, stdout=out, stderr=err, start_new_session=True
            )
        self.pid = self._child.pid

    @property
    def stdout_bytes(self):
        return self._out.read_bytes()

    @property
    def stdout(self):
        return self.stdout_bytes.decode()

    @property
    def stderr(self):
        return self._err.read_bytes().decode(errors="replace")

    @property
    def returncode(self):
        """None while it runs."""
        return self._child.poll()

    def json(self):
        return parse_json(self.stdout)

    def jsonl(self):
        return parse_jsonl(self.stdout)

    def send_signal(self, number):
        self._child.send_signal(number)

    def wait(self, expect=0, timeout=PATIENCE_SECONDS):
        """`expect` is an exit code, a tuple of them, or None for any. A sanitizer report fails whichever it is."""
        __tracebackhide__ = True
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout)
        assert self.returncode is not None, self._describe(f"still runs after {timeout} s")
        assert not SANITIZER_REPORT.search(self.stderr), self._describe("made a sanitizer report")
        if expect is not None:
            allowed = expect if isinstance(expect, tuple) else (expect,)
            assert self.returncode in allowed, self._describe(f"exited with {self.returncode}, not {expect}")
        return self

    def stop(self, expect=0):
        """SIGTERM, and the clean exit that should follow."""
        self.send_signal(signal.SIGTERM)
        return self.wait(expect)

    def kill(self):
        self.send_signal(signal.SIGKILL)
        return self.wait(None)

    def wait_until(self, condition, what="the condition"):
        """As wait_until, but fails at once if this process ends first."""

        def met():
            ended = self.returncode is not None
            result = condition()
            assert result or not ended, self._describe(f"exited with {self.returncode} before {what}")
            return result

        return wait_until(met, what)

    def wait_for_message(self, text):
        self.wait_until(lambda: text in self.stderr, f"the message {text!r}")

    def reap(self):
        """Ends it, with its children if it still runs, and returns its sanitizer report if it made one."""
        if self.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()
            print(self._describe("was still running"))
        report = self._describe("made a sanitizer report") if SANITIZER_REPORT.search(self.stderr) else ""
        self._files.cleanup()
        return report

    def _describe(self, event):
        return f"{' '.join(self.command)} {event}\n{self.stderr[-8000:]}"


class Ironwake:
    """Runs the binary in `cwd`. `env` is added to every run's environment; None there removes a variable."""

    def __init__(self, cwd):
        self.cwd = cwd
        self.env = {"QUEUE": None, "TARGET": None}
        self._processes = []

    def start(self, *arguments, env=None, cwd=None, stdin=b""):
        merged = {**CHECKED_ENVIRONMENT, **os.environ, **self.env, **(env or {})}
        environment = {name: str(value) for name, value in merged.items() if value is not None}
        self._processes.append(Process(arguments, cwd or self.cwd, environment, stdin))
        return self._processes[-1]

    def run(self, *arguments, expect=0, timeout=PATIENCE_SECONDS, **options):
        __tracebackhide__ = True
        return self.start(*arguments, **options).wait(expect, timeout)

    __call__ = run

    def reap(self):
        reports = "".join(process.reap() for process in self._processes)
        assert not reports, reports


class Servers:
    """A Kafka broker and a PostgreSQL cluster of their own. `control` takes the arguments of scripts/services."""

    def __init__(self):
        self.directory = tempfile.mkdtemp(prefix="ironwake-services.", dir="/var/tmp")
        self.queue = self.target = self.registry = None

    def control(self, *arguments):
        done = subprocess.run(
            [ROOT / "scripts/services", *arguments],
            env={**os.environ, "IRONWAKE_SERVICES_DIR": self.directory},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, *server):
        addresses = dict(line.split("=", 1) for line in self.control("start", *server).splitlines())
        self.queue = addresses.get("QUEUE", self.queue)
        self.target = addresses.get("TARGET", self.target)
        self.registry = addresses.get("REGISTRY", self.registry)
        return self

    def close(self):
        self.control("destroy")


def comparable(value):
    """A hashable form in which 1, 1.0 and 1.00 are equal, and "1" is not."""
    if isinstance(value, dict):
        return frozenset((name, comparable(each)) for name, each in value.items())
    if isinstance(value, list):
        return tuple(comparable(each) for each in value)
    return value


def row_difference(actual, expected):
    """Empty if the two lists hold the same rows, in any order; else a description."""
    have, want = Counter(map(comparable, actual)), Counter(map(comparable, expected))
    if have == want:
        return ""
    lines = [f"{len(actual)} rows, expected {len(expected)}"]
    for label, rows, surplus in (("missing", expected, want - have), ("unexpected", actual, have - want)):
        examples = [row for row in rows if comparable(row) in surplus][:3]
        lines += [f"{surplus.total()} {label}", *(f"  {row}" for row in examples)]
    return "\n".join(lines)


class Database:
    """A target, by its URL: sqlite:FILE or postgresql://..."""

    def __init__(self, url):
        self.url = url
        self.is_sqlite = url.startswith("sqlite:")

    def connect(self):
        """In autocommit mode. The caller closes it."""
        if self.is_sqlite:
            return sqlite3.connect(self.url.removeprefix("sqlite:"), timeout=PATIENCE_SECONDS, isolation_level=None)
        connection = psycopg.connect(self.url, autocommit=True)
        set_json_loads(parse_json, connection)
        return connection

    def query(self, statement):
        """Runs one statement and returns its rows as dicts, in the forms that parse_json gives."""
        with closing(self.connect()) as connection:
            cursor = connection.execute(statement)
            names = [column[0] for column in cursor.description or []]
            return [dict(zip(names, map(self._exact, row), strict=True)) for row in cursor] if names else []

    def has_table(self, table):
        if self.is_sqlite:
            return bool(self.query(f"SELECT 1 FROM sqlite_master WHERE name = '{table}'"))
        return bool(self.query(f"SELECT 1 FROM pg_tables WHERE tablename = '{table}' AND schemaname = 'public'"))

    def rows(self, table):
        """Empty if the table is yet to be created."""
        return self.query(f'SELECT * FROM "{table}"') if self.has_table(table) else []

    def count(self, table):
        return self.query(f'SELECT count(*) AS n FROM "{table}"')[0]["n"] if self.has_table(table) else 0

    def difference(self, table, expected):
        """`expected` is a list of rows or a .jsonl file. Empty if the table holds exactly those."""
        expected = expected if isinstance(expected, list) else read_jsonl(expected)
        rows = self.rows(table)
        if self.is_sqlite:
            # SQLite keeps arrays, and numbers too long for it, as JSON text.
            encoded = {name for row in expected for name, value in row.items() if not isinstance(value, str | None)}
            for row in rows:
                row.update({name: parse_json(row[name]) for name in encoded if isinstance(row.get(name), str)})
        return row_difference(rows, expected)

    def assert_rows(self, table, expected):
        __tracebackhide__ = True
        difference = self.difference(table, expected)
        assert not difference, f"table {table}: {difference}"

    def assert_tables(self, directory):
        """Each TABLE.jsonl in `directory` against its table."""
        __tracebackhide__ = True
        files = sorted(Path(directory).glob("*.jsonl"))
        assert files, f"{directory} holds no .jsonl file"
        for file in files:
            self.assert_rows(file.stem, file)

    def has_tables(self, directory):
        """As assert_tables, for wait_until."""
        files = list(Path(directory).glob("*.jsonl"))
        return bool(files) and not any(self.difference(file.stem, file) for file in files)

    @staticmethod
    def _exact(value):
        if isinstance(value, float):
            return Decimal(repr(value))
        if isinstance(value, datetime.datetime):
            return value.isoformat(timespec="microseconds")
        return value.isoformat() if isinstance(value, datetime.date) else value
