"""Operators' commands in any order. Whatever is not refused leaves the tables right, or known to need a load."""

import os
import random
import signal

import pytest

from bank import BLANK, CHARGE_SEGMENT, ROOT_SEGMENT, ImsBank, account, account_key, charge, charge_key
from harness import write_yaml
from unloads import hd_unload

SEEDS = range(*map(int, os.environ.get("SEEDS", "2").split(":")))


class Source:
    """An IMS database that two programs update at once. `on_disk` has their uncommitted changes, as a copy would."""

    def __init__(self, bank, chance):
        self.bank, self.chance = bank, chance
        self.on_disk = {}  # an account's number, to its cents and its charges' by number
        self.open = {}  # a program, to its unit and the families that it has changed, as they were before

    def _cents(self):
        return BLANK if self.chance.random() < 0.1 else self.chance.randint(0, 999)

    def _change(self, unit, number):
        """Returns the family as it is afterwards."""
        new, child, kind = self._cents(), self.chance.randint(1, 3), self.chance.random()
        if number not in self.on_disk:
            unit.insert(ROOT_SEGMENT, account_key(number), account(number, new))
            return new, {}
        cents, charges = self.on_disk[number]
        if kind < 0.15:
            unit.delete(ROOT_SEGMENT, account_key(number), account(number, cents))
            return None
        if kind < 0.45:
            unit.replace(ROOT_SEGMENT, account_key(number), account(number, cents), account(number, new))
            return new, charges
        key = charge_key(number, child)
        if child not in charges:
            unit.insert(CHARGE_SEGMENT, key, charge(child, new))
        elif kind < 0.8:
            unit.replace(CHARGE_SEGMENT, key, charge(child, charges[child]), charge(child, new))
        else:
            unit.delete(CHARGE_SEGMENT, key, charge(child, charges[child]))
            return cents, {each: value for each, value in charges.items() if each != child}
        return cents, {**charges, child: new}

    def _store(self, families):
        self.on_disk = {number: family for number, family in {**self.on_disk, **families}.items() if family}

    def end(self, program, commits):
        unit, before = self.open.pop(program)
        (unit.commit if commits else unit.abort)()
        self._store({} if commits else before)

    def work(self, steps):
        for _ in range(steps):
            program, number = self.chance.randint(1, 2), self.chance.randint(1, 8)
            if program in self.open and self.chance.random() < 0.4:
                self.end(program, self.chance.random() < 0.85)
            elif number not in self.open.get(3 - program, (None, {}))[1]:
                if program not in self.open:
                    self.open[program] = self.bank.log.unit(), {}
                unit, before = self.open[program]
                before.setdefault(number, self.on_disk.get(number))
                self._store({number: self._change(unit, number)})

    def quiesce(self):
        for program in list(self.open):
            self.end(program, True)

    def copy(self, steps):
        """Reads a family at a time while the work goes on. Returns the file, and when it was begun and finished."""
        began, families = self.bank.log.clock.iso(), {}
        for number in range(1, 9):
            self.work(steps)
            if number in self.on_disk:
                cents, charges = self.on_disk[number]
                families[number, cents] = sorted(charges.items())
        ended = self.bank.log.clock.iso()
        return hd_unload(self.bank, families, f"{ended[-10:]}.hd"), began, ended


class Operator:
    def __init__(self, bank, source, chance):
        self.bank, self.source, self.chance = bank, source, chance
        self.copies = [source.copy(0)]
        self.engine = None

    def start_engine(self):
        self.kill_engine()
        self.engine = self.bank.ironwake.start(
            "apply", write_yaml(self.bank.folder / "engine.yaml", self.bank.settings)
        )

    def kill_engine(self):
        if self.engine is not None:
            assert self.engine.kill().returncode == -signal.SIGKILL, self.engine.stderr

    def run(self):
        self.kill_engine()
        self.bank.run()

    def order(self, verb, *options, mapping="accounts"):
        print(verb, mapping, *options)
        return self.bank(f"mapping {verb}", mapping, *options, expect=(0, 2)).returncode == 0

    def load(self, file, began, ended):
        print("load", file, began)
        self.bank("load", "accounts", file, "--as-of", began, "--until", ended, expect=(0, 2))

    def resynchronise(self):
        if self.order("discard"):
            self.source.quiesce()
            file, began, _ = self.source.copy(0)
            self.source.work(5)
            self.bank("capture", "--once")
            self.bank("load", "accounts", file)
            if not self.order("activate", "--from", began):
                self.order("discard")

    def recycle(self):
        print("recycle")
        self.bank.mend()
        for _ in ("parents", "the children that their absence kept out"):
            self.bank("recycle")
            self.kill_engine()
            self.bank("apply", "--once")
        for mapping in self.bank.mappings.values():
            del mapping["fields"]

    def act(self):
        mapping = self.chance.choice(["accounts", "accounts", "charges"])
        self.chance.choice(
            [
                lambda: self.bank("capture", "--once"),
                self.run,
                self.start_engine,
                lambda: self.copies.append(self.source.copy(1)),
                lambda: self.load(*self.chance.choice(self.copies[-3:])),
                lambda: self.order(self.chance.choice(["drain", "drain", "discard", "park"]), mapping=mapping),
                lambda: self.order("activate", mapping=mapping),
                lambda: self.order("activate", mapping=mapping),
                self.resynchronise,
                self.recycle,
            ]
        )()

    def wind_up(self):
        """Loads only if it must. Returns whether the tables are said to be right."""
        self.source.quiesce()
        self.run()
        for mapping in self.bank.mappings:
            state = self.bank.status()["mappings"][mapping]["state"]
            if state != "active" and not self.order("activate", mapping=mapping):
                self.load(*self.copies[0])
                self.order("activate", mapping=mapping)
            self.bank.run()
        self.recycle()
        reports = self.bank.status()["mappings"].values()
        assert all(report["state"] == "active" and report["spilled"] == 0 for report in reports)
        return not any(report["needs_load"] for report in reports)


@pytest.mark.parametrize("seed", SEEDS)
def test_commands_in_any_order(ironwake, backend, seed):
    chance = random.Random(seed)
    bank = ImsBank(ironwake, backend, on_invalid="exception", partitions=1 + seed % 2)
    if seed % 3 == 1:
        bank.target.query("CREATE TABLE accounts (acct_id int PRIMARY KEY, owner text, balance numeric(9,2))")
        columns = "acct_id int REFERENCES accounts, charge_no int, amount numeric(9,2)"
        bank.target.query(f"CREATE TABLE charges ({columns}, PRIMARY KEY (acct_id, charge_no))")
    source = Source(bank, chance)
    operator = Operator(bank, source, chance)
    for _ in range(3):
        for _ in range(10):
            source.work(chance.choice([0, 2, 10]))
            if chance.random() < 0.3:
                bank("capture", "--once")
            operator.act()
        if not operator.wind_up():
            operator.load(*source.copy(0))
            assert operator.wind_up()
        bank.assert_accounts(*((number, cents) for number, (cents, _) in source.on_disk.items()))
        bank.assert_charges(*((number, *each) for number, (_, all_) in source.on_disk.items() for each in all_.items()))
        assert "open" not in bank.states()
