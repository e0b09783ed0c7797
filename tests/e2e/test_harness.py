"""scripts/services, and the checks of the harness itself."""

import subprocess
from decimal import Decimal

import psycopg
import pytest

import harness
from harness import Database


def kcat(queue, *arguments, message=None):
    command = ["kcat", "-q", "-b", queue.removeprefix("kafka://"), "-t", "kept", *arguments]
    return subprocess.run(command, input=message, capture_output=True, text=True, check=True, timeout=60).stdout


def test_servers_keep_their_data_and_ports_across_a_crash(own_servers):
    own_servers.start()
    lines = f"QUEUE={own_servers.queue}\nTARGET={own_servers.target}\n"
    assert own_servers.control("start") == lines
    database = Database(own_servers.target)
    database.query("CREATE TABLE kept AS SELECT current_setting('fsync') AS fsync")
    kcat(own_servers.queue, "-P", message="hello\n")

    own_servers.control("kill")
    with pytest.raises(psycopg.OperationalError):
        database.connect()

    assert own_servers.control("start") == lines
    assert database.rows("kept") == [{"fsync": "on"}]
    assert kcat(own_servers.queue, "-C", "-c", "1") == "hello\n"


def test_tables_are_compared_exactly(backend):
    target = backend.target
    target.query(f"CREATE TABLE t (amount numeric(9, 2), code text, list {'text' if target.is_sqlite else 'jsonb'})")
    target.query("INSERT INTO t VALUES (0.10, '7', '[1.50]')")
    row = {"amount": Decimal("0.1"), "code": "7", "list": [Decimal("1.5")]}
    target.assert_rows("t", [row])
    for wrong in ([], [row, row], [row | {"amount": Decimal("0.11")}], [row | {"code": "7 "}], [row | {"list": []}]):
        assert target.difference("t", wrong)


def test_a_sanitizer_report_fails_a_run_that_gives_the_expected_exit_code(monkeypatch, tmp_path):
    monkeypatch.setattr(harness, "BINARY", "sh")
    runner = harness.Ironwake(tmp_path)
    with pytest.raises(AssertionError, match="made a sanitizer report"):
        runner("-c", "echo '==7==ERROR: LeakSanitizer: detected memory leaks' >&2; exit 1", expect=1)
    with pytest.raises(AssertionError, match="made a sanitizer report"):
        runner.reap()
