"""condense, and rebuilding a target from its files."""

import datetime
import itertools
import json
import shutil
import subprocess
import sys
from decimal import Decimal

import fastavro
import pytest

from bank import (
    ACCOUNT,
    BLANK,
    CHARGE_SEGMENT,
    DBD,
    ROOT_SEGMENT,
    ImsBank,
    VsamBank,
    account,
    account_key,
    account_row,
    charge,
    charge_key,
)
from faults import KILLED, disk_full, killed, phase
from harness import BINARY, Database
from logbuilder import text
from retention import expire
from runbook import Runbook
from unloads import repro

BOTH_FORMS = pytest.mark.parametrize("form", [[], ["--net"]], ids=["plain", "net"])


def records(folder):
    """Those of one mapping's files, as an outsider reads them."""
    found = []
    for path in sorted(folder.glob("*.avro")):
        with path.open("rb") as file:
            found += fastavro.reader(file)
    return found


def changes(folder):
    return [(each["operation"], each["row"]) for each in records(folder)]


def only_key(number):
    return {"acct_id": number, "owner": None, "balance": None}


def empty(target):
    """Leaves the database as new."""
    listing = "name FROM sqlite_master WHERE type = 'table'"
    if not target.is_sqlite:
        listing = "tablename AS name FROM pg_tables WHERE schemaname = 'public'"
    for table in target.query(f"SELECT {listing}"):
        target.query(f'DROP TABLE "{table["name"]}"')


def rebuild(bank, folder="out"):
    empty(bank.target)
    return bank("apply", "--condensed", folder)


@pytest.fixture
def bank(ironwake, local_backend):
    return VsamBank(ironwake, local_backend)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def condense(bank, *options, **how):
    bank("capture", "--once")
    return bank("condense", "out", *options, **how)


def test_outsiders_get_committed_rows_in_commit_order_with_their_types(bank, out):
    bank.change(None, (1, 150), task=1)
    bank.insert((2, 200), (3, 300))
    bank.change(None, (4, 400), task=4)
    bank.region.rollback(4)
    bank.region.commit(1)
    bank.commit(((2, 200), (2, -25)), ((3, 300), None))
    bank.change(None, (5, 500), task=5)
    report = condense(bank, "--json").json()

    assert changes(out / "accounts") == [
        ("insert", account_row(2, 200)),
        ("insert", account_row(3, 300)),
        ("insert", account_row(1, 150)),
        ("update", account_row(2, -25)),
        ("delete", only_key(3)),
    ]
    first = records(out / "accounts")[0]
    assert type(first["row"]["balance"]) is Decimal
    assert first["commit_time"].date() == datetime.date(2026, 3, 2)
    assert first["key"] == account_key(2) and account(2, 200) in first["raw"]["message"]
    assert list(out.rglob("*.avro")) == [out / "accounts/00000-0000000001-v001.avro"]
    assert (report["mappings"]["accounts"]["records"], report["open_units"]) == (5, 1)

    bank.region.commit(5)
    assert "6 record(s) in 2 file(s)" in condense(bank).stdout
    assert changes(out / "accounts")[5:] == [("insert", account_row(5, 500))]
    assert bank("condense", "out", "--json").json()["messages_read"] == 0


def test_net_keeps_one_change_for_each_key(bank, out):
    bank.insert((1, 1), (2, 2), (3, 3))
    condense(bank, "--net")
    bank.run()
    bank.commit(((1, 1), (1, 10)), ((2, 2), (2, 20)), ((3, 3), None), (None, (4, 4)), (None, (5, 5)))
    bank.run()
    bank.commit(((2, 20), None), (None, (3, 30)), ((4, 4), (4, 40)), ((5, 5), None), ((1, 10), (1, 11)))
    condense(bank, "--net")
    assert changes(out / "accounts")[3:] == [
        ("delete", only_key(2)),
        ("update", account_row(3, 30)),
        ("insert", account_row(4, 40)),
        ("update", account_row(1, 11)),
    ]
    # This target stands in the middle of the cut, and has the row that the cut as a whole never had.
    bank("apply", "--condensed", "out")
    bank.assert_accounts((1, 11), (3, 30), (4, 40))
    assert "Add --net" in bank("condense", "out", expect=2).stderr


def test_files_are_cut_by_time_and_by_size(bank, out):
    for hour in range(3):
        bank.insert((2 * hour, 0))
        bank.insert((2 * hour + 1, 0))
        bank.log.clock.advance(3600)
    condense(bank, "--file-span", "1h")
    assert [len(list(fastavro.reader(path.open("rb")))) for path in sorted(out.glob("accounts/*"))] == [2, 2, 2]
    for number in range(10, 400):
        bank.insert((number, 0))
    condense(bank, "--file-size", "16KiB")
    sizes = [path.stat().st_size for path in sorted(out.glob("accounts/*"))][3:-1]
    assert len(sizes) > 3 and all(16384 <= size < 20000 for size in sizes)
    for option, value in (("--file-size", "16"), ("--file-size", "0MiB"), ("--file-span", "1 week")):
        assert option in bank("condense", "out", option, value, expect=2).stderr


def simulated(ironwake, backend, kind, **settings):
    bank = kind(ironwake, backend, **settings).write()
    bank.log_file.unlink()
    sizes = "--rows=300 --changes=3000 --rollbacks=10 --expected=expected"
    ironwake("simulate", bank.path, *sizes.split())
    return bank


@BOTH_FORMS
def test_a_rebuilt_target_equals_the_live_one(ironwake, backend, tmp_path, form):
    bank = simulated(ironwake, backend, ImsBank, partitions=3)
    bank.run()
    live = bank.status()["mappings"]
    bank("condense", "out", "--file-size=64KiB", *form)
    empty(bank.target)
    bank("apply", "--condensed", "out", "--set", "queue=local:none.db")
    bank.target.assert_tables(tmp_path / "expected")
    assert form or bank.status()["mappings"] == live
    assert "wrote 0 changes" in bank("apply", "--condensed", "out").stderr
    assert "wrote 0 changes" in bank("apply", "--once").stderr

    copy = ["--set", "name=copy", "--set", "queue=local:copy.queue.db", "--set", "target=sqlite:copy.db"]
    for _ in range(2):
        ironwake("copyq", "condensed:out", "local:copy.queue.db#copy.cdc")
    bank("apply", "--once", *copy)
    Database(f"sqlite:{tmp_path}/copy.db").assert_tables(tmp_path / "expected")


@BOTH_FORMS
def test_a_rebuild_hands_over_to_a_topic_that_has_lost_its_past(ironwake, backend, form):
    bank = VsamBank(ironwake, backend)
    bank.insert((1, 1))
    bank.change(None, (2, 2), task=2)
    bank.run()
    bank.commit(((1, 1), (1, 10)))
    bank.change(None, (3, 3), task=3)
    bank.change(None, (4, 4), task=4)
    bank.region.commit(2)
    report = condense(bank, "--json", *form).json()
    bank.change((3, 3), (3, 30), task=3)
    bank.region.commit(3)
    bank.region.rollback(4)
    bank("capture", "--once")
    expire(bank, report["partitions"][0]["next_offset"])
    bank("apply", "--once", expect=4)

    for start_anew in (False, True):
        if start_anew:
            empty(bank.target)
        bank("apply", "--condensed", "out")
        bank.assert_accounts((1, 10), (2, 2))
        bank("apply", "--once")
        bank.assert_accounts((1, 10), (2, 2), (3, 30))
        assert not bank.status()["mappings"]["accounts"]["needs_load"]
        assert bank.target.count("ironwake_units") == 0


@BOTH_FORMS
def test_an_ancestors_delete_takes_its_dependents_in_order(ironwake, local_backend, out, form):
    bank = ImsBank(ironwake, local_backend)
    unit = bank.log.unit()
    unit.insert(ROOT_SEGMENT, account_key(1), account(1))
    for number in (1, 2):
        unit.insert(CHARGE_SEGMENT, charge_key(1, number), charge(number))
    unit.commit()
    condense(bank, *form)
    unit = bank.log.unit()
    unit.replace(CHARGE_SEGMENT, charge_key(1, 1), charge(1), charge(1, 5))
    unit.delete(ROOT_SEGMENT, account_key(1), account(1))
    unit.insert(ROOT_SEGMENT, account_key(1), account(1, 7))
    unit.insert(CHARGE_SEGMENT, charge_key(1, 1), charge(1, 9))
    unit.commit()
    condense(bank, *form)
    operations = [operation for operation, _ in changes(out / "charges")][2:]
    assert operations == (["delete-parent", "upsert"] if form else ["update", "delete-parent", "insert"])
    rebuild(bank)
    bank.assert_accounts((1, 7))
    bank.assert_charges((1, 1, 9))


@BOTH_FORMS
def test_invalid_and_filtered_records_are_kept_for_a_later_rule(bank, out, form):
    bank.mappings["accounts"]["where"] = {"OWNER": "ADA"}
    bank.insert((1, 100), (2, 200, "BOB"))
    bank.commit(((1, 100), (1, BLANK)))
    assert condense(bank, "--json", *form).json()["mappings"]["accounts"]["invalid"] == 1
    assert changes(out / "accounts") == [("insert", account_row(1, 100)), ("invalid", None)]
    assert "BALANCE" in records(out / "accounts")[1]["error"]

    assert "BALANCE" in bank("apply", "--condensed", "out", expect=3).stderr
    bank.assert_accounts((1, 100))
    assert "being rebuilt" in bank("apply", "--once", expect=1).stderr
    bank("apply", "--condensed", "out", "--set", "on_invalid=exception")
    assert bank.states() == ["open"]

    bank.mend()
    del bank.mappings["accounts"]["where"]
    rebuild(bank)
    bank.assert_accounts((1, BLANK), (2, 200, "BOB"))


@BOTH_FORMS
def test_a_unit_in_doubt_waits_for_the_operator(bank, out, form):
    bank.insert((1, 1), (2, 2))
    bank.change((1, 1), (1, 10), task=3)
    bank.change((2, 2), (2, 20), task=3)
    bank.restart_region()
    bank.commit(((2, 20), (2, 21)))
    held_back = condense(bank, "--json", *form).json()
    assert held_back["complete_before"] < held_back["last_commit"]
    rebuild(bank)
    (unit,) = bank("uow list", "--json").jsonl()
    bank("uow commit", unit["id"])
    bank("apply", "--once")
    bank.assert_accounts((1, 10), (2, 21))
    assert condense(bank, "--json", *form).json()["complete_before"] >= held_back["last_commit"]
    rebuild(bank)
    bank.assert_accounts((1, 10), (2, 21))


def test_a_loss_stops_condense_and_once_accepted_marks_what_is_rebuilt(bank):
    bank.insert((1, 1))
    condense(bank)
    bank.insert((2, 2))
    bank("capture", "--once")
    lost_through = bank.status()["apply"]["partitions"][0]["end_offset"]
    bank.insert((3, 3))
    bank("capture", "--once")
    expire(bank, lost_through)
    assert "--accept-gap" in bank("condense", "out", expect=4).stderr
    assert bank("condense", "out", "--accept-gap", "--json").json()["gaps_until"]
    rebuild(bank)
    bank.assert_accounts((1, 1), (3, 3))
    assert bank.status()["mappings"]["accounts"]["needs_load"]


def test_a_missing_or_damaged_file_is_refused_before_anything_is_applied(bank, out, tmp_path):
    for number in (1, 2):
        bank.insert((number, 1))
        bank.change(None, (9, 9), task=9)
        bank.region.rollback(9)
        bank.change(None, (10 + number, 1), task=10 + number)
        condense(bank)
    files = [path for path in out.rglob("*") if path.is_file() and path.name != "lock"]
    assert {path.suffix for path in files} == {".avro", ".json", ".rest", ".units"}
    for path in files:
        whole = path.read_bytes()
        middle = len(whole) // 2 + whole[len(whole) // 2 :].index(b"1" if path.suffix == ".json" else b"")
        for damage in (whole[:middle] + bytes([whole[middle] ^ 2]) + whole[middle + 1 :], whole[:middle], None):
            path.unlink() if damage is None else path.write_bytes(damage)
            assert path.name in bank("apply", "--condensed", "out", expect=4).stderr
        if path.suffix != ".units":
            bank.ironwake("copyq", "condensed:out", "local:copy.db#copy.cdc", expect=4)
        path.write_bytes(whole)
    assert bank.target.count("accounts") == 0 and not (tmp_path / "copy.db").exists()

    head = out / "_index/index.json"
    head.write_text(json.dumps({**json.loads(head.read_text()), "version": 2}))
    assert "Upgrade" in bank("apply", "--condensed", "out", expect=1).stderr


def test_another_streams_files_are_refused(bank, ironwake):
    bank.insert((1, 1))
    condense(bank)
    bank.run("--set", "queue=local:other.db")
    assert "another stream" in bank("apply", "--condensed", "out", expect=2).stderr
    bank("capture", "--once", "--set", "name=other")
    assert "Name another folder" in bank("condense", "out", "--set", "name=other", expect=2).stderr
    ironwake("copyq", bank.topic("cdc"), "condensed:out", expect=2)


@BOTH_FORMS
def test_a_kill_or_a_full_disk_at_any_write_loses_and_doubles_nothing(bank, out, tmp_path, form):
    for number in range(3):
        bank.change(None, (10 + number, 1), task=10 + number)
        bank.insert((number, 1))
        bank.log.clock.advance(86400)
    bank.region.commit(10)
    condense(bank, *form)
    expected = records(out / "accounts")
    for skip in range(0, 100, 4 if form else 1):
        shutil.rmtree(out)
        fault = disk_full(phase(1), out, skip) if skip % 3 == 2 else killed(phase(1), skip)
        if bank("condense", "out", *form, env=fault, expect=(KILLED, 1, 0)).returncode == 0 and skip % 3 != 2:
            break
        visible = records(out / "accounts")
        assert visible == expected[: len(visible)]
        bank("condense", "out", *form)
        assert records(out / "accounts") == expected and not list(out.rglob("*.pending"))
    assert 20 < skip < 90
    rebuild(bank)
    bank.assert_accounts((0, 1), (1, 1), (2, 1), (10, 1))


def test_a_killed_rebuild_goes_on(ironwake, local_backend, tmp_path):
    bank = simulated(ironwake, local_backend, VsamBank, partitions=2)
    condense(bank)
    counts = []
    for skip in itertools.count(0, 5):
        if bank("apply", "--condensed", "out", env=killed("", skip), expect=(KILLED, 0)).returncode == 0:
            break
        counts.append(bank.target.count("accounts"))
    assert any(0 < count < bank.target.count("accounts") for count in counts)
    bank.target.assert_tables(tmp_path / "expected")


@BOTH_FORMS
def test_logged_cascades_are_records_of_their_own(ironwake, local_backend, out, form):
    bank = ImsBank(ironwake, local_backend)
    (bank.folder / "bank.dbd").write_text(DBD.replace("NOCASCADE", "CASCADE"))
    unit = bank.log.unit()
    for number in (1, 2):
        unit.insert(ROOT_SEGMENT, account_key(number), account(number))
        unit.insert(CHARGE_SEGMENT, charge_key(number, 1), charge(1))
    unit.commit()
    condense(bank, *form)
    unit = bank.log.unit()
    unit.cascade(CHARGE_SEGMENT, charge_key(1, 1), charge(1))
    unit.delete(ROOT_SEGMENT, account_key(1), account(1))
    unit.commit()
    condense(bank, *form)
    assert [operation for operation, _ in changes(out / "charges")][2:] == ["delete", "delete-parent"]
    rebuild(bank)
    bank.assert_charges((2, 1, 0))


def test_net_keeps_the_changes_of_a_key_that_moves_between_records(bank, out):
    bank.mappings["accounts"]["key"] = ["OWNER"]
    bank.insert((1, 1, "ADA"))
    bank.commit(((1, 1, "ADA"), (1, 1, "BOB")), (None, (2, 2, "ADA")), ((1, 1, "BOB"), (1, 5, "BOB")))
    condense(bank, "--net")
    assert [operation for operation, _ in changes(out / "accounts")] == [
        *("insert", "delete", "insert"),
        *("insert", "update"),
    ]
    rebuild(bank)
    bank.assert_accounts((1, 5, "BOB"), (2, 2, "ADA"))


@BOTH_FORMS
def test_a_gap_in_the_logs_spoils_a_rebuild_unless_its_copy_is_later(bank, form):
    bank.insert((1, 1))
    condense(bank, *form)
    bank.insert((2, 2))
    bank.log.take()
    inside_gap = bank.log.clock.iso()
    bank.commit(((2, 2), (2, 3)))
    bank("capture", "--once", "--accept-gap")
    assert bank("condense", "out", "--json", *form).json()["gaps_until"]
    repro(bank, [(1, 1), (2, 3)], "copy")
    for as_of, spoiled in ((None, True), (inside_gap, True), (bank.log.clock.iso(), False)):
        empty(bank.target)
        if as_of:
            bank("load", "accounts", "copy", "--as-of", as_of)
        bank("apply", "--condensed", "out")
        assert bank.status()["mappings"]["accounts"]["needs_load"] == spoiled


def test_diffs_are_condensed_like_logged_changes(bank, out):
    bank.settings["source"]["logs"] = []
    for name, held in (("a", []), ("b", [(1, 1), (2, 2)]), ("c", [(2, 3)])):
        repro(bank, held, name)
    for old, new in ("ab", "bc"):
        bank("diff", "accounts", old, new)
        assert bank("condense", "out", "--json").json()["complete_before"]
    assert [operation for operation, _ in changes(out / "accounts")] == ["insert", "insert", "delete", "update"]
    rebuild(bank)
    bank("diff", "accounts", "c", "b")
    bank("apply", "--once")
    bank.assert_accounts((1, 1), (2, 2))


@pytest.mark.once
def test_a_huge_unit_takes_bounded_memory_and_may_span_runs(bank, tmp_path):
    (bank.folder / "account.cpy").write_text(ACCOUNT + "           05  FILLER    PIC X(20000).\n")
    rows, padding = 7000, bytes(20_000)

    def peak_mib(*arguments):
        """From a small parent, since a child's peak starts at its parent's size."""
        watcher = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
        command = [sys.executable, "-c", watcher, BINARY, *arguments]
        return int(subprocess.check_output(command, cwd=tmp_path).split()[-1]) / 1024

    for number in range(rows):
        bank.region.insert(7, bank.file, account(number) + padding)
        if number == rows // 2:
            condense(bank, "--net")
    bank.region.commit(7)
    bank("capture", "--once")
    assert peak_mib("condense", bank.path, "out", "--set", "jobs.memory=16MiB", "--net") < 100
    assert peak_mib("apply", bank.path, "--condensed", "out") < 100
    assert bank.target.count("accounts") == rows and not list(tmp_path.rglob("*.units"))


def test_the_runbook_rebuilds_from_a_copy_that_caught_a_rollback(ironwake, backend):
    bank = VsamBank(ironwake, backend)
    bank.commit(((1, 1), (1, 2)))
    began = bank.log.clock.iso()
    bank.change((2, 2), (2, 99), task=2)
    repro(bank, [(1, 2), (2, 99), (3, 3)], "accounts.unload")
    ended = bank.log.clock.iso()
    bank.region.rollback(2)
    bank.commit(((3, 3), None))
    bank("capture", "--once")
    condensed = bank("condense", "archive", "--json").json()["partitions"][0]["next_offset"]
    bank.insert((4, 4))
    bank("capture", "--once")
    expire(bank, condensed)

    book = Runbook("rebuild", bank)
    assert "lost" not in book.step()
    book.step(COPY_BEGAN=began, COPY_ENDED=ended)
    bank.insert((5, 5))
    bank("capture", "--once")
    book.step()
    assert "load" not in book.last_step()
    bank.assert_accounts((1, 2), (2, 2), (4, 4), (5, 5))


@BOTH_FORMS
def test_a_rebuild_and_a_restart_cross_a_layout_change_as_the_live_target_did(ironwake, backend, out, form):
    bank = VsamBank(ironwake, backend, partitions=2)
    middle = "           05  TIER      PIC X(2).\n           05  BALANCE"
    (bank.folder / "v2.cpy").write_text(ACCOUNT.replace("           05  BALANCE", middle))

    def newer(number, cents, tier):
        return account(number, cents)[:16] + text(tier) + account(number, cents)[16:]

    start = bank.log.clock.iso()
    bank.insert(*((number, number) for number in range(1, 7)))
    bank.change(None, (7, 7), task=2)
    changed_at = bank.log.clock.iso()
    bank.mappings["accounts"]["layouts"] = [{"from": changed_at, "copybook": "v2.cpy", "backfill": {"TIER": "NO"}}]
    bank.region.update(7, bank.file, account(1, 1), newer(1, 10, "AA"))
    bank.region.insert(7, bank.file, newer(8, 8, "BB"))
    bank.region.delete(7, bank.file, newer(2, 2, "NO"))
    bank.region.commit(7)
    assert not condense(bank, "--json", *form).json()["mappings"]["accounts"]["layouts"][0]["complete"]
    bank.region.commit(2)
    assert "all out" in condense(bank, *form).stdout
    by_key = {each["row"]["acct_id"]: each for each in records(out / "accounts")}
    assert (by_key[7]["layout"], by_key[7]["row"]) == (1, account_row(7, 7))
    assert (by_key[1]["layout"], by_key[1]["row"]) == (2, {**account_row(1, 10), "tier": "AA"})

    bank.run()
    live = [{**account_row(number, number), "tier": "NO"} for number in range(3, 8)]
    live += [{**account_row(1, 10), "tier": "AA"}, {**account_row(8, 8), "tier": "BB"}]
    bank.target.assert_rows("accounts", live)
    rebuild(bank)
    bank.target.assert_rows("accounts", live)
    bank("apply", "--once", "--from", start)
    bank.target.assert_rows("accounts", live)
    assert not bank.status()["mappings"]["accounts"]["needs_load"]


def test_a_rebuild_keeps_what_a_spilling_mapping_holds(bank):
    bank.insert((1, 1))
    bank.run()
    bank("mapping drain", "accounts")
    bank.insert((2, 2))
    bank.run()
    bank.insert((3, 3))
    condense(bank)
    bank("apply", "--condensed", "out")
    bank.assert_accounts((1, 1))
    bank("mapping activate", "accounts")
    bank.run()
    bank.assert_accounts((1, 1), (2, 2), (3, 3))


def test_files_that_cross_a_raise_never_let_an_old_change_undo_a_newer_one(bank, ironwake, tmp_path):
    bank.settings["on_invalid"] = "exception"
    bank.insert(*((number, BLANK) for number in range(8)))
    bank.run()
    bank.settings["partitions"] = 4
    bank("repartition")
    bank.commit(*(((number, BLANK), (number, 5)) for number in range(8)))
    condense(bank)
    final = [account_row(number, 5) for number in range(8)]
    rebuild(bank)
    assert bank.status()["mappings"]["accounts"]["needs_load"]
    bank.mend()
    bank("recycle")
    bank.run()
    bank.target.assert_rows("accounts", final)
    rebuild(bank)
    assert not bank.status()["mappings"]["accounts"]["needs_load"]

    copy = ["--set", "name=copy", "--set", "queue=local:copy.queue.db", "--set", "target=sqlite:copy.db"]
    ironwake("copyq", "condensed:out", "local:copy.queue.db#copy.cdc")
    assert "repartition" in bank("apply", "--once", *copy, expect=2).stderr
    bank("repartition", *copy)
    Database(f"sqlite:{tmp_path}/copy.db").assert_rows("accounts", final)
