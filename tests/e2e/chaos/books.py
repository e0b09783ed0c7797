"""The source: units of work that move money, and the source's own account of what committed.

Money stays within a household: a head row, whose owner field counts the household's commits, and its pockets. Under
CICS there is one household, and under IMS one for each root. So a household is always in one partition.
"""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from bank import CHARGE_SEGMENT, ROOT_SEGMENT, account, account_key, charge, charge_key

HEAD = 0
TOTAL = 1_000_000
POCKETS = range(1, 25)
OPEN_UNITS = 6
FILE_BYTES = 300_000


def state_of(rows):
    """`rows` maps a pocket to its cents, and HEAD to the count of commits."""
    return hash(frozenset(rows.items()))


class CicsScribe:
    households = (0,)

    def __init__(self, bank):
        self.region, self.file = bank.region, bank.file
        self.tasks = list(range(2, 2 + 2 * OPEN_UNITS))

    def begin(self):
        return self.tasks.pop(0)

    def change(self, task, _household, pocket, before, after, backout=False):
        def image(value):
            return account(HEAD, 0, str(value)) if pocket == HEAD else account(pocket, value)

        if before is None:
            self.region.insert(task, self.file, image(after), backout=backout)
        elif after is None:
            self.region.delete(task, self.file, image(before), backout=backout)
        else:
            self.region.update(task, self.file, image(before), image(after), backout=backout)

    def commit(self, task):
        self.region.commit(task)
        self.tasks.append(task)

    def roll_back(self, task, changes):
        for household, pocket, before, after in reversed(changes):
            self.change(task, household, pocket, after, before, backout=True)
        self.region.rollback(task)
        self.tasks.append(task)

    @staticmethod
    def place(_table, row):
        """A row's household, pocket and value."""
        return 0, row["acct_id"], int(row["owner"] if row["acct_id"] == HEAD else row["balance"] * 100)


class ImsScribe:
    households = range(1, 13)

    def __init__(self, bank):
        self.begin = bank.log.unit

    @staticmethod
    def change(unit, household, pocket, before, after):
        def image(value):
            return account(household, 0, str(value)) if pocket == HEAD else charge(pocket, value)

        where = (ROOT_SEGMENT, account_key(household))
        if pocket != HEAD:
            where = (CHARGE_SEGMENT, charge_key(household, pocket))
        if before is None:
            unit.insert(*where, image(after))
        elif after is None:
            unit.delete(*where, image(before))
        else:
            unit.replace(*where, image(before), image(after))

    @staticmethod
    def commit(unit):
        unit.commit()

    @staticmethod
    def roll_back(unit, _changes):
        unit.abort()

    @staticmethod
    def place(table, row):
        if table == "accounts":
            return row["acct_id"], HEAD, int(row["owner"])
        return row["acct_id"], row["charge_no"], int(row["amount"] * 100)


@dataclass
class Unit:
    handle: object
    changes: list = field(default_factory=list)
    written: dict = field(default_factory=dict)


class Books:
    def __init__(self, bank, seed):
        self.bank, self.random = bank, random.Random(seed)
        self.scribe = {"cics": CicsScribe, "ims": ImsScribe}[bank.settings["source"]["type"]](bank)
        self.rows = {household: {} for household in self.scribe.households}
        self.states = defaultdict(list)  # for each household, after each of its commits
        self.values = defaultdict(list)  # for each row, after each committed change; None after a delete
        self.counts = Counter()
        self._locked, self._unwritten, self._file_number = set(), b"", 0
        self._open_households()
        bank.write()
        self._workers = [self._work() for _ in range(OPEN_UNITS)]
        self._closing = False

    def commits(self):
        return {household: len(states) for household, states in self.states.items()}

    def advance(self, steps):
        for _ in range(steps):
            next(self.random.choice(self._workers))
        self._write_log(held_back=self.random.choice((0, 0, 0, 5, 40)))

    def close(self):
        """Lets the open units end."""
        self._closing = True
        for worker in self._workers:
            for _ in worker:
                pass
        self._write_log(held_back=0)

    def _write_log(self, held_back):
        """A file may end inside a record for a while, as one does that is being copied."""
        path = self.bank.log_file.with_name(f"b{self._file_number:06d}.log")
        data = self._unwritten + self.bank.log.take()
        cut = max(len(data) - held_back, 0)
        self._unwritten = data[cut:]
        with path.open("ab") as file:
            file.write(data[:cut])
            self._file_number += file.tell() > FILE_BYTES and not self._unwritten

    def _open_households(self):
        for household in self.rows:
            unit = Unit(self.scribe.begin())
            self._set(unit, household, HEAD, 0)
            for pocket in POCKETS[:20]:
                self._set(unit, household, pocket, TOTAL // 20)
            self._commit(unit, [household])

    def _get(self, unit, household, pocket):
        return unit.written.get((household, pocket), self.rows[household].get(pocket))

    def _set(self, unit, household, pocket, value):
        change = (household, pocket, self._get(unit, household, pocket), value)
        self.scribe.change(unit.handle, *change)
        unit.changes.append(change)
        unit.written[household, pocket] = value

    def _commit(self, unit, households):
        for household, pocket, before, after in unit.changes:
            self.counts["inserted" if before is None else "deleted" if after is None else "updated"] += 1
            self.values[household, pocket].append(after)
            self.rows[household][pocket] = after
            if after is None:
                del self.rows[household][pocket]
        for household in households:
            self.states[household].append(state_of(self.rows[household]))
        self.scribe.commit(unit.handle)

    def _transfer(self, unit, household, pockets):
        """The payer may be closed, and the payee opened. Between the two changes the total is wrong."""
        payer, payee = sorted(pockets, key=lambda pocket: self._get(unit, household, pocket) or 0, reverse=True)
        balance = self._get(unit, household, payer)
        if balance is None:
            return
        closes = self.random.random() < 0.15
        cents = balance if closes else self.random.randint(0, balance)
        self._set(unit, household, payer, None if closes else balance - cents)
        yield
        self._set(unit, household, payee, (self._get(unit, household, payee) or 0) + cents)

    def _lock_pockets(self):
        """Two in each of a few households."""
        chosen = {}
        for household in self.random.choices(list(self.rows), k=2):
            free = [pocket for pocket in POCKETS if (household, pocket) not in self._locked]
            chosen[household] = self.random.sample(free, 2)
        return chosen, {(household, pocket) for household, pockets in chosen.items() for pocket in pockets}

    def _work(self):
        """Runs unit after unit, and yields where another may come between. A few are large, or stay open long."""
        while not self._closing:
            unit, (chosen, locks) = Unit(self.scribe.begin()), self._lock_pockets()
            self._locked |= locks
            for household, pockets in chosen.items():
                yield from self._transfer(unit, household, pockets)
                for _ in range(300 if self.random.random() < 0.004 else 0):
                    list(self._transfer(unit, household, pockets))
            for _ in range(200 if self.random.random() < 0.01 else 1):
                yield
            if self.random.random() < 0.15:
                self.counts["rolled_back"] += len(unit.changes)
                self.scribe.roll_back(unit.handle, unit.changes)
            else:
                for household in chosen:
                    self._set(unit, household, HEAD, self.rows[household][HEAD] + 1)
                self._commit(unit, chosen)
            self._locked -= locks
