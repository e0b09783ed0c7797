"""A short chaos run, and proof that its auditors notice what they are there for."""

import re
import signal
import subprocess

import pytest

from bank import ImsBank, VsamBank
from chaos.auditors import EventAuditor, TableAuditor, check_counts
from chaos.books import HEAD, Books
from conftest import Backend
from harness import BINARY, ROOT


@pytest.mark.once
def test_a_short_chaos_run(monkeypatch):
    monkeypatch.setenv("IRONWAKE", str(BINARY))
    done = subprocess.run(
        [ROOT / "scripts/trial", "chaos", "--seed=247", "--faults=20"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-12000:]
    assert "20 faults" in done.stdout


@pytest.mark.parametrize(
    ("tampering", "complaint"),
    [
        (["UPDATE charges SET amount = amount + 1 WHERE acct_id = 1"], "cents, not"),
        (["UPDATE charges SET charge_no = charge_no + 100 WHERE acct_id = 1"], "never had this state"),
        (["UPDATE accounts SET owner = owner + 1"], "never had this state"),
        (["DELETE FROM charges WHERE acct_id = 2", "DELETE FROM accounts WHERE acct_id = 2"], "has gone"),
    ],
)
def test_the_auditor_of_tables_notices_a_wrong_row(ironwake, local_backend, tampering, complaint):
    books = Books(ImsBank(ironwake, local_backend), seed=1)
    books.advance(200)
    books.close()
    books.bank.run()
    auditor, target = TableAuditor(books), local_backend.target

    def look():
        auditor.check([(table, row) for table in books.bank.mappings for row in target.rows(table)])

    look()
    auditor.check_end()
    for statement in tampering:
        target.query(statement)
    with pytest.raises(AssertionError, match=complaint):
        look()


def test_the_auditors_notice_a_wrong_count_and_a_lost_or_doubled_event(ironwake, local_backend):
    books = Books(VsamBank(ironwake, local_backend), seed=1)
    books.advance(200)
    books.close()
    books.bank.run()
    status = books.bank.status()
    check_counts(books, status)
    status["mappings"]["accounts"]["rolled_back"] += 1
    with pytest.raises(AssertionError, match="status counts"):
        check_counts(books, status)

    def hear(*commits):
        auditor = EventAuditor(books)
        for commit in commits:
            auditor.check("accounts", {"op": "u" if commit else "c", "after": {"acct_id": HEAD, "owner": commit}})
        return auditor

    for commits in ((0, 1, 1), (0, 2)):
        with pytest.raises(AssertionError, match="of its key was"):
            hear(*commits)
    with pytest.raises(AssertionError, match="missing"):
        hear(0, 1, 2).check_end()


@pytest.mark.once
def test_a_reload_during_an_outage_of_the_broker_waits_for_it(ironwake, own_servers, name, sqlite):
    bank = VsamBank(ironwake, Backend(name, own_servers.start("kafka").queue, sqlite))
    bank.insert((1,))
    stages = [bank.start("capture"), bank.start("apply")]
    stages[1].wait_until(lambda: sqlite.count("accounts") == 1, "the first row")
    own_servers.control("kill", "kafka")
    for stage in stages:
        stage.send_signal(signal.SIGHUP)
    stages[0].wait_until(lambda: re.search("reloaded.*reach a broker.*; waiting", stages[0].stderr, re.DOTALL))
    own_servers.start("kafka")
    bank.insert((2,))
    bank.write()
    stages[1].wait_until(lambda: sqlite.count("accounts") == 2, "the second row")
    for stage in stages:
        assert "ironwake: reloaded" in stage.stop().stderr
