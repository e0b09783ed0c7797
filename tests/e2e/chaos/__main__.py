"""Runs rounds of faults. After every few, each target must catch up with its source."""

import argparse
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from bank import ImsBank, VsamBank
from chaos.auditors import EventAuditor, TableAuditor, check_counts
from chaos.books import Books
from chaos.machinery import Disk, Server
from chaos.stages import NEEDLESS, Stage
from chaos.troubles import KINDS, draw_round
from conftest import Backend
from event_topics import EventTopics
from harness import Database, Ironwake, wait_until

FAULTS_IN_A_ROUND = 10
ROUNDS_BEFORE_RECOVERY = 5
RECOVERY_SECONDS = 180


class Site:
    """Servers, and four pipelines on them with their traffic and their auditors."""

    def __init__(self, cleanup, seed):
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ironwake-chaos.", dir="/var/tmp")))
        self.disk = cleanup.enter_context(closing(Disk(self.folder / "disk", 400)))
        self.broker = cleanup.enter_context(closing(Server("kafka", 800)))
        self.database = cleanup.enter_context(closing(Server("postgres", 1200)))
        self.threads = cleanup.enter_context(ThreadPoolExecutor(32))
        list(self.threads.map(Server.start, (self.broker, self.database)))
        self.cleanup, self.seed, self.auditors, self.stages, self.tasks = cleanup, seed, [], [], []
        self.calm, self.over, self.finished = threading.Event(), threading.Event(), threading.Event()

        kafka, local = self.broker.url, self.disk.folder
        self._add("cics", VsamBank, kafka, self._new_database("cics"), "capture apply apply")
        self._add("ims", ImsBank, kafka, self._new_database("ims"), "capture apply apply apply", partitions=4)
        events = {"partitions": 2, "events": {"format": "plain-json"}}
        topics = EventTopics(kafka, "events")
        self._add("events", ImsBank, kafka, topics, "capture apply apply", **events)
        del topics.admin  # It would log each outage.
        self._add("local", VsamBank, f"local:{local}/queue.db", Database(f"sqlite:{local}/target.db"), "run")
        cleanup.callback(self._end_tasks)

    def _new_database(self, name):
        Database(self.database.url).query(f"CREATE DATABASE {name}")
        return Database(f"{self.database.url.rpartition('/')[0]}/{name}")

    def _add(self, name, bank_type, queue, target, commands, **settings):
        ironwake = Ironwake(self.folder / name)
        ironwake.cwd.mkdir()
        ironwake.env["SQLITE_TMPDIR"] = self.disk.folder
        self.cleanup.callback(ironwake.reap)
        books = Books(bank_type(ironwake, Backend(name, queue, target), **settings), f"{self.seed} {name}")
        books.bank.run()
        self.auditors.append((EventAuditor if isinstance(target, EventTopics) else TableAuditor)(books))
        self.stages += [Stage(books.bank, command) for command in commands.split()]

    def victims(self):
        found = {"broker": [self.broker], "database": [self.database], "disk": [self.disk], "stage": self.stages}
        found["client"] = [stage for stage in self.stages if stage.command != "run"]
        for stage in self.stages:
            found.setdefault(stage.command, []).append(stage)
        return found

    def begin(self):
        self.traffic = self.threads.submit(self._drive_traffic)
        self.supervisor = self.threads.submit(self._supervise)
        self.tasks = [self.traffic, self.supervisor]
        self.tasks += [self.threads.submit(auditor.watch, self.finished) for auditor in self.auditors]

    def _drive_traffic(self):
        while not self.calm.wait(0.08):
            for auditor in self.auditors:
                auditor.books.advance(4)
        for auditor in self.auditors:
            auditor.books.close()

    def _supervise(self):
        while not self.over.wait(0.1):
            for stage in self.stages:
                stage.tend()

    def _end_tasks(self):
        for event in (self.calm, self.over, self.finished):
            event.set()
        for task in self.tasks:
            task.exception()

    def wait_until(self, condition, what):
        """Fails as soon as an auditor or the supervisor has."""

        def met():
            for task in self.tasks:
                if task.done():
                    task.result()
            return condition()

        wait_until(met, what, RECOVERY_SECONDS)

    def await_recovery(self):
        goals = [(auditor, auditor.books.commits()) for auditor in self.auditors]
        began = time.monotonic()
        print("caught up:", end="", file=sys.stderr)
        for auditor, goal in goals:
            name = auditor.books.bank.backend.name
            self.wait_until(lambda auditor=auditor, goal=goal: auditor.has_reached(goal), f"{name} to catch up")
            print(f"  {name} by {time.monotonic() - began:.1f} s", end="", file=sys.stderr)
        print(file=sys.stderr)

    def suffer(self, faults):
        """Returns the names of those that struck."""

        def strike(fault):
            time.sleep(fault.delay)
            return fault.kind.strike(self, fault.victim, fault.seconds) is not False

        strikes = [self.threads.submit(strike, fault) for fault in faults]
        return [fault.kind.name for fault, struck in zip(faults, strikes, strict=True) if struck.result()]

    def finish(self):
        self.calm.set()
        self.traffic.result()
        self.await_recovery()
        for stage in self.stages:
            stage.wanted = 0
        self.over.set()
        self.supervisor.result()
        for stage in self.stages:
            for copy in stage.copies:
                copy.send(signal.SIGTERM)
        for stage in self.stages:
            self.wait_until(lambda stage=stage: stage.tend() or not stage.copies, f"{stage} to stop")
        for auditor in self.auditors:
            auditor.books.bank.run()
        self.finished.set()
        for task in self.tasks:
            task.result()
        for auditor in self.auditors:
            auditor.check_end()
            check_counts(auditor.books, auditor.books.bank.status())


def report(site, struck, slowest):
    for auditor in site.auditors:
        counts = ", ".join(f"{count} {name}" for name, count in sorted(auditor.books.counts.items()))
        print(f"{auditor.books.bank.backend.name}: {counts}; {auditor.looks} checks")
    for title, counts in (("faults", struck), ("exits", sum((stage.exits for stage in site.stages), Counter()))):
        print(f"{counts.total()} {title}", *(f"{count:6}  {name}" for name, count in counts.most_common()), sep="\n")
    print(f"the slowest recovery took {slowest:.1f} s")


def main():
    parser = argparse.ArgumentParser(prog="scripts/trial chaos")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--only", default="", metavar="TEXT", help="only the kinds of fault whose names have this")
    options = parser.parse_args()
    kinds = [kind for kind in KINDS if options.only in kind.name]
    if not kinds:
        parser.error(f"the kinds of fault are: {', '.join(kind.name for kind in KINDS)}")
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    print(f"seed {options.seed}", flush=True)
    schedule, struck, slowest = random.Random(options.seed), Counter(), 0
    with ExitStack() as cleanup:
        site = Site(cleanup, options.seed)
        site.begin()
        site.await_recovery()
        while struck.total() < options.faults:
            for _ in range(ROUNDS_BEFORE_RECOVERY):
                due = min(FAULTS_IN_A_ROUND, options.faults - struck.total())
                if faults := draw_round(schedule, kinds, site.victims(), due):
                    print(time.strftime("%T"), *faults, sep="\n  ", file=sys.stderr)
                    struck.update(site.suffer(faults))
            mended_at = time.monotonic()
            site.await_recovery()
            slowest = max(slowest, time.monotonic() - mended_at)
        site.finish()
        report(site, struck, slowest)
    print("nothing was lost, doubled or seen in part")
    if any(stage.exits[NEEDLESS] for stage in site.stages):
        sys.exit(f"but a process {NEEDLESS}; see above")


if __name__ == "__main__":
    main()
