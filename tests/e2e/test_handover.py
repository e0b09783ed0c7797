"""load --as-of: from a copy to the log, with no gap and no double."""

import random

import pytest

from bank import BLANK, CHARGE_SEGMENT, ROOT_SEGMENT, ImsBank, VsamBank, account, account_key, charge, charge_key
from harness import Database
from unloads import hd_unload


def expire(bank):
    """As retention would: leaves the local queue with capture's last restart point and heartbeat."""
    Database(f"sqlite:{bank.folder}/queue.db").query("DELETE FROM runs WHERE rowid < (SELECT max(rowid) - 1 FROM runs)")


class Source:
    """A file that three tasks update at once. `on_disk` has their uncommitted changes, as a copy would see them."""

    def __init__(self, bank, seed):
        self.bank, self.chance = bank, random.Random(seed)
        self.on_disk, self.undo = {}, {task: [] for task in (1, 2, 3)}

    def _set(self, number, cents):
        self.on_disk = {key: value for key, value in {**self.on_disk, number: cents}.items() if value is not None}

    def end(self, task, commits):
        (self.bank.region.commit if commits else self.bank.region.rollback)(task)
        for number, cents in [] if commits else reversed(self.undo[task]):
            self._set(number, cents)
        self.undo[task] = []

    def work(self, steps):
        for _ in range(steps):
            task, number = self.chance.choice(list(self.undo)), self.chance.randint(1, 25)
            if self.chance.random() < 0.25:
                self.end(task, self.chance.random() < 0.5)
            elif all(number != held for other, undo in self.undo.items() if other != task for held, _ in undo):
                before = self.on_disk.get(number)
                after = None if before is not None and self.chance.random() < 0.3 else self.chance.randint(0, 999)
                self.bank.change(*((number, each) if each is not None else None for each in (before, after)), task=task)
                self.undo[task].append((number, before))
                self._set(number, after)

    def copy(self):
        """Reads a record at a time while the work goes on."""
        rows = []
        for number in range(1, 26):
            self.work(6)
            rows += [(number, self.on_disk[number])] if number in self.on_disk else []
        return rows


@pytest.mark.parametrize("applied", ["nothing", "half the window", "past the window"])
def test_a_copy_taken_while_updates_ran_converges(ironwake, backend, applied):
    bank = VsamBank(ironwake, backend, partitions=2)
    source = Source(bank, applied)
    source.work(100)
    began = bank.log.clock.iso()
    source.work(30)
    if applied == "half the window":
        bank.run()
    rows = source.copy()
    ended = bank.log.clock.iso()
    source.work(8)
    if applied == "past the window":
        bank.run()
    bank.load(rows, "--as-of", began, "--until", ended)
    for task in source.undo:
        source.end(task, commits=task == 1)
    bank.run()
    bank.assert_accounts(*source.on_disk.items())
    assert not bank.status()["mappings"]["accounts"]["needs_load"]

    bank.commit(((99, 1), (99, 2)))
    assert "conflict" in bank.run(expect=3).stderr, "past the window, apply is strict again"


def test_a_running_engine_goes_on_from_the_load(ironwake, backend):
    bank = VsamBank(ironwake, backend, on_invalid="exception")
    bank.insert((1, 1), (5, BLANK))
    as_of = bank.log.clock.iso()
    bank.insert((2, 2), (6, BLANK))
    engine = bank.start("run")
    engine.wait_until(lambda: bank.target.count("accounts") == 2, "the first rows")
    bank.load([(1, 1), (3, 3), (4, BLANK)], "--as-of", as_of)
    bank.commit(((3, 3), (3, 4)))
    bank.write()
    engine.wait_until(lambda: bank.counts().get("updated") == 1, "a change to a loaded row")
    engine.stop()
    bank.mend()
    bank("recycle")
    bank.run()
    bank.assert_accounts((1, 1), (2, 2), (3, 4), (4, BLANK), (6, BLANK))


@pytest.mark.parametrize("kept", [True, False])
def test_a_load_needs_the_queue_only_from_its_time_on(ironwake, local_backend, kept):
    bank = VsamBank(ironwake, local_backend)
    early = bank.log.clock.iso()
    bank.insert((1, 1))
    bank.run()
    expire(bank)
    late = bank.log.clock.iso()
    bank.insert((2, 2))
    bank.run()
    message = bank.load([(1, 7)], "--as-of", late if kept else early, expect=0 if kept else 2).stderr
    assert kept or "no longer holds" in message
    bank.assert_accounts((1, 7 if kept else 1), (2, 2))


def test_only_a_copy_from_after_an_accepted_gap_mends_it(ironwake, local_backend):
    bank = VsamBank(ironwake, local_backend)
    bank.insert((1, 1))
    bank.run()
    before_gap = bank.log.clock.iso()
    bank.insert((2, 2))
    bank.log.take()
    bank.commit(((2, 2), (2, 3)))
    bank.run("--accept-gap")
    assert bank.status()["mappings"]["accounts"]["needs_load"]
    assert "only from" in bank.load([(1, 1)], "--as-of", before_gap, expect=2).stderr
    bank.load([(1, 1), (2, 3)], "--as-of", bank.log.clock.iso())
    assert not bank.status()["mappings"]["accounts"]["needs_load"]


def test_a_load_never_cascades_into_another_table(ironwake, backend):
    bank = VsamBank(ironwake, backend)
    bank.load([(1, 1)])
    bank.target.query("CREATE TABLE notes (acct_id int REFERENCES accounts ON DELETE CASCADE)")
    bank.target.query("INSERT INTO notes VALUES (1)")
    assert "foreign key" in bank.load([(1, 2)], expect=2).stderr
    assert bank.target.count("notes") == 1


@pytest.mark.parametrize("target", ["behind", "new"])
@pytest.mark.parametrize("cut_unit_ends", ["before the copy", "after it"])
def test_a_load_takes_apply_past_what_retention_removed(ironwake, local_backend, target, cut_unit_ends):
    bank = VsamBank(ironwake, local_backend)
    bank.mappings["copies"] = bank.mappings["accounts"]
    bank.insert((1, 1))
    bank.change(None, (7, 7), task=8)
    bank("run" if target == "behind" else "capture", "--once")
    too_early = bank.log.clock.iso()
    bank.insert((2, 2))
    bank("capture", "--once")
    expire(bank)
    assert "--as-of" in bank("apply", "--once", expect=4).stderr
    assert "only from" in bank.load([(1, 1)], "--as-of", too_early, expect=2).stderr

    bank.change(None, (8, 8), task=8)
    if cut_unit_ends == "before the copy":
        bank.region.commit(8)
    bank.load([(1, 1), (2, 2), (7, 7), (8, 8)], "--as-of", bank.log.clock.iso())
    bank.region.commit(8)
    bank.commit(((2, 2), (2, 3)))
    bank.run()
    bank.assert_accounts((1, 1), (2, 3), (7, 7), (8, 8))
    report = bank.status()["mappings"]
    assert report["copies"]["needs_load"] and bool(report["accounts"]["needs_load"]) == (cut_unit_ends == "after it")
    assert bank.target.count("ironwake_units") == 0


def test_a_replay_falls_back_to_source_order_and_diverts_what_the_table_rejects(ironwake, backend):
    bank = VsamBank(ironwake, backend, on_invalid="exception")
    columns = "acct_id int PRIMARY KEY, owner text, balance numeric(9,2) UNIQUE CHECK (balance < 9)"
    bank.target.query(f"CREATE TABLE accounts ({columns})")
    bank.insert((1, 1), (2, 2))
    as_of = bank.log.clock.iso()
    bank.commit(((1, 1), (1, 3)), ((2, 2), (2, 1)), ((1, 3), (1, 2)))
    bank.insert((3, 5000), (4, 4))
    bank.run()
    bank.load([(1, 1), (2, 2)], "--as-of", as_of)
    bank.assert_accounts((1, 2), (2, 1), (4, 4))
    assert bank.states() == ["open"]

    bank.settings["on_invalid"] = "stop"
    assert "acct_id = 3" in bank.load([(1, 1), (2, 2)], "--as-of", as_of, expect=3).stderr
    bank.assert_accounts((1, 2), (2, 1), (4, 4))


@pytest.mark.parametrize("closed", ["before the load", "after it"])
def test_rolling_back_a_unit_in_doubt_mends_the_copy_and_undoes_nothing_later(ironwake, local_backend, closed):
    bank = VsamBank(ironwake, local_backend)
    bank.insert((1, 1), (2, 2))
    bank.change((1, 1), (1, 10))
    as_of = bank.log.clock.iso()
    bank.change((2, 2), (2, 20))
    bank.restart_region()
    bank.commit(((2, 2), (2, 3)))
    bank.run()
    if closed == "after it":
        bank.load([(1, 10), (2, 20)], "--as-of", as_of)
    bank("uow rollback", bank("uow list", "--json").json()["id"])
    bank.run()
    if closed == "before the load":
        bank.load([(1, 10), (2, 20)], "--as-of", as_of)
    bank.assert_accounts((1, 1), (2, 3))


def test_an_old_copy_gets_the_changes_that_were_discarded_since(ironwake, local_backend):
    bank = VsamBank(ironwake, local_backend)
    bank.insert((1, 1))
    bank.run()
    as_of = bank.log.clock.iso()
    bank.insert((2, 2))
    bank("capture", "--once")
    bank("mapping discard", "accounts")
    bank.load([(1, 1), (2, 2)])
    bank("mapping activate", "accounts")
    bank.run()
    bank.load([(1, 1)], "--as-of", as_of)
    bank.assert_accounts((1, 1), (2, 2))


def test_a_replay_deletes_dependents_from_a_family_that_is_spilling(ironwake, local_backend):
    bank = ImsBank(ironwake, local_backend)
    unit = bank.log.unit()
    unit.insert(ROOT_SEGMENT, account_key(1), account(1))
    unit.insert(CHARGE_SEGMENT, charge_key(1, 1), charge(1, 5))
    unit.commit()
    as_of = bank.log.clock.iso()
    unit = bank.log.unit()
    unit.delete(ROOT_SEGMENT, account_key(1), account(1))
    unit.commit()
    bank.run()
    bank("mapping drain", "accounts")
    bank("load", "accounts", hd_unload(bank, {(1, 0): [(1, 5)], (2, 0): [(1, 6)]}), "--as-of", as_of)
    bank.assert_charges((2, 1, 6))
